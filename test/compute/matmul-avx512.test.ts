import { testMatmulProperties } from "./matmul-properties.js";
import { useInstructionSet } from "./support.js";

useInstructionSet("avx512");
testMatmulProperties();
