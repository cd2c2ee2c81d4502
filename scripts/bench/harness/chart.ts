import { fastestFirst, formatTime } from "./tables.js";
import { isOurs } from "./targets.js";
import type { Results } from "./types.js";

const WIDTH = 860;
const PLOT_LEFT = 230;
const PLOT_RIGHT = 780;
const ROW = 17;
const OURS = "#0b62d6";
const THEIRS = "#6b7280";

/** A dot for each median and a line to its p99. The axis is logarithmic, where a bar's length would mean nothing. */
export function chart(panels: readonly { title: string; results: Results }[]): string {
  const timings = panels.flatMap(({ results }) => [...results.timings.values()]);
  const low = Math.floor(Math.log10(Math.min(...timings.map(({ median }) => median))));
  const high = Math.floor(Math.log10(Math.max(...timings.map(({ p99 }) => p99)))) + 1;
  const x = (seconds: number): number =>
    Math.round(PLOT_LEFT + ((Math.log10(seconds) - low) / (high - low)) * (PLOT_RIGHT - PLOT_LEFT));
  const decades = Array.from({ length: high - low + 1 }, (_, i) => Number(`1e${low + i}`));

  const parts = [text(12, 22, "Time for one operation: median (dot) to p99 (line). Further left is faster.")];
  let y = 30;
  for (const { title, results } of panels) {
    parts.push(text(12, (y += 24), title, 'font-weight="bold" font-size="13"'));
    const bottom = y + ROW * results.timings.size + 8;
    for (const decade of decades) {
      parts.push(`<path d="M${x(decade)} ${y + 6}V${bottom}" stroke="#e5e7eb"/>`);
      parts.push(
        text(x(decade), bottom + 11, formatTime(decade), `text-anchor="middle" font-size="10" fill="${THEIRS}"`),
      );
    }
    for (const [name, { median, p99 }] of fastestFirst(results)) {
      const colour = isOurs(name) ? OURS : THEIRS;
      y += ROW;
      parts.push(
        text(PLOT_LEFT - 12, y + 4, name, `text-anchor="end" fill="${colour}"`),
        `<path d="M${x(median)} ${y}H${x(p99)}" stroke="${colour}" stroke-width="2" opacity="0.4"/>`,
        `<circle cx="${x(median)}" cy="${y}" r="4" fill="${colour}"/>`,
        text(WIDTH - 12, y + 4, formatTime(median), `text-anchor="end" fill="${colour}"`),
      );
    }
    y = bottom + 11;
  }
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${y + 12}" font-family="sans-serif" font-size="12">`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    ...parts,
    "</svg>\n",
  ].join("\n");
}

function text(x: number, y: number, content: string, attributes = ""): string {
  const escaped = content.replaceAll("`", "").replaceAll("&", "&amp;").replaceAll("<", "&lt;");
  return `<text x="${x}" y="${y}" ${attributes}>${escaped}</text>`;
}
