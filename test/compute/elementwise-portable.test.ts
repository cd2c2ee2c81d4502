import { testElementwise } from "./elementwise.js";

testElementwise("portable");
