export interface Check {
  /** For scripts, and stable. */
  id: string;
  /** Only a problem stops something from working. A check is skipped when one that it needs has a problem. */
  status: "ok" | "absent" | "warning" | "problem" | "skipped";
  message: string;
  fix?: string;
  /** The facts of the message, for scripts. */
  details?: Record<string, unknown>;
}

export const SETUP = "Run: npx tensorspan setup";

/** Milliseconds after which a program that a check runs counts as hung. */
export const PATIENCE = 120_000;

export function skipped(id: string, needs: string): Check {
  return { id, status: "skipped", message: `Not checked: it needs ${needs}.` };
}

/** For an error whose last line is its advice. */
export function problemFrom(id: string, text: string, otherwise: string): Check {
  const cut = text.lastIndexOf("\n");
  if (cut < 0) return { id, status: "problem", message: text, fix: otherwise };
  return { id, status: "problem", message: text.slice(0, cut), fix: text.slice(cut + 1) };
}
