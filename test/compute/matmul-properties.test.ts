import { useWorker } from "../bridge/support.js";
import { testProperty } from "./instruction-sets.js";

const oracle = useWorker(new URL("matmul_oracle.py", import.meta.url));
const module = new URL("matmul-cases.ts", import.meta.url);

const COUNTS = [
  ["float32", 400],
  ["float64", 200],
  ...["float16", "bfloat16", "complex64", "complex128", "int32", "int64"].map((dtype) => [dtype, 25]),
  ...["int8", "int16", "uint8", "uint16", "uint32", "uint64", "float8_e5m2"].map((dtype) => [dtype, 8]),
];

for (const [dtype, count] of COUNTS) {
  const property = { module, name: "anyShapes", args: [dtype, count], least: count };
  testProperty(`${dtype} products of any shapes and strides are NumPy's`, oracle, property);
}

for (const dtype of ["float32", "float64"]) {
  const large = { module, name: "largeShapes", args: [dtype], least: 56 };
  testProperty(`large ${dtype} products are NumPy's, on any number of threads`, oracle, large);
  const special = { module, name: "specialValues", args: [dtype], least: 60 };
  testProperty(`NaN and infinity in ${dtype} reach only their own rows and columns`, oracle, special);
}
