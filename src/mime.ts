/** The method by which a JavaScript kernel asks for a bundle. */
export const DISPLAY = Symbol.for("Jupyter.display");

/** An object's representations by MIME type, as in a notebook file: text, base64 for what is binary, or JSON values. */
export interface MimeBundle {
  "text/plain": string;
  "text/html"?: string;
  "text/markdown"?: string;
  "text/latex"?: string;
  "image/svg+xml"?: string;
  "image/png"?: string;
  "image/jpeg"?: string;
  [type: string]: unknown;
}

/** Makes a JavaScript kernel display the bundle as what it represents. */
export function displayable(bundle: MimeBundle): MimeBundle {
  return Object.defineProperty(bundle, DISPLAY, { value: () => ({ ...bundle }) });
}
