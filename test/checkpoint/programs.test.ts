import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { convert, load } from "../../src/index.js";
import { serve } from "./sources/support.js";

const PROGRAMS = join(import.meta.dirname, "../../python/tests/formats/programs");

function valuesOf(state) {
  return Object.fromEntries(
    Object.entries(state).map(([name, { dtype, data }]) => [name, [dtype, Array.from(data, Number)]]),
  );
}

test.each(["libtorch-2.8.pt", "lite-2.8.ptl", "exported-2.7.pt2", "exported-2.9.pt2", "packaged-script-2.8.pt"])(
  "gives the state dict of %s from a path and from a server, and converts it",
  async (name) => {
    const recorded = JSON.parse(readFileSync(join(PROGRAMS, `${name}.json`), "utf8"));
    // The one view with gaps is compared in Python's tests.
    const { columns: _, ...expected } = Object.fromEntries(
      Object.entries(recorded).map(([key, [dtype, values]]) => [key, [dtype, [values].flat(2)]]),
    );
    const server = await serve();
    copyFileSync(join(PROGRAMS, name), join(server.folder, name));
    const converted = join(server.folder, "model.safetensors");
    await convert(server.url(name), converted, { sync: false });
    for (const source of [join(PROGRAMS, name), server.url(name), converted]) {
      const { columns: _view, ...state } = await load(source);
      expect(valuesOf(state)).toEqual(expected);
    }
  },
);
