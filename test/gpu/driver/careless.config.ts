import { defineConfig } from "vitest/config";

export default defineConfig({ test: { include: ["test/gpu/driver/careless.ts"] } });
