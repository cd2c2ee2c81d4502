import { testMatmulProperties } from "./matmul-properties.js";
import { useInstructionSet } from "./support.js";

useInstructionSet("portable");
testMatmulProperties();
