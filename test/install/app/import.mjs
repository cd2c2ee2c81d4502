import * as tensorspan from "tensorspan";
import exercise from "./exercise.cjs";

await exercise(tensorspan);
