import { testElementwise } from "./elementwise.js";

testElementwise("avx2");
