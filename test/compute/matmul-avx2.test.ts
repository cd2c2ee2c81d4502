import { testMatmulProperties } from "./matmul-properties.js";
import { useInstructionSet } from "./support.js";

useInstructionSet("avx2");
testMatmulProperties();
