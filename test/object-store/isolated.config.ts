import { defineConfig } from "vitest/config";
import quick from "../../vitest.config.js";

// s3.test.ts runs this in a namespace with loopback alone.
export default defineConfig({ ...quick, test: { ...quick.test, include: ["test/object-store/cases.ts"] } });
