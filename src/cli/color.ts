import picocolors from "picocolors";

export type Colors = ReturnType<typeof picocolors.createColors>;

// The library's own test turns colour on for pipes in CI, and for FORCE_COLOR=0.
function colorsFor(stream: NodeJS.WriteStream): Colors {
  const { NO_COLOR, FORCE_COLOR, TERM } = process.env;
  if (NO_COLOR) return picocolors.createColors(false);
  if (FORCE_COLOR) return picocolors.createColors(FORCE_COLOR !== "0" && FORCE_COLOR !== "false");
  return picocolors.createColors(Boolean(stream.isTTY) && TERM !== "dumb");
}

/** For stdout. Escape text before colouring it. */
export const color: Colors = colorsFor(process.stdout);
export const stderrColor: Colors = colorsFor(process.stderr);
