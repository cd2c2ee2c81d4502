// The values that the cases send. They come from a fixed seed, so every contender gets the same.

export interface Detection {
  id: number;
  label: string;
  score: number;
  box: number[];
}

const LABELS = ["person", "bicycle", "car", "traffic light", "dog", "cat", "potted plant", "dining table", "piñata"];
const SYLLABLES = ["an", "ber", "con", "de", "ing", "la", "mo", "pre", "s", "sta", "th", "tion", "u", "ver", " ", " "];
const BEYOND_ASCII = ["é", "ü", "ж", "東京", "🙂"];

/** Lehmer's generator, which gives numbers between 0 and 1 that need all their digits as text. */
function seededRandom(): () => number {
  let state = 20_231_127;
  return () => (state = (state * 48_271) % 2_147_483_647) / 2_147_483_647;
}

function pick(choices: readonly string[], random: () => number): string {
  return choices[Math.floor(random() * choices.length)] ?? "";
}

/** One score in 20 is 1, and one coordinate in 10 is at an edge of the image, so some floats are whole. */
export function detections(count: number): Detection[] {
  const random = seededRandom();
  const coordinate = (size: number): number => Math.min(size, Math.max(0, (random() - 0.05) * (size / 0.9)));
  return Array.from({ length: count }, (_, id) => ({
    id,
    label: pick(LABELS, random),
    score: Math.min(1, random() / 0.95),
    box: [coordinate(640), coordinate(480), coordinate(640), coordinate(480)],
  }));
}

/** Of 2 to 8 syllables. One in 20 has characters beyond ASCII. */
export function shortStrings(count: number): string[] {
  const random = seededRandom();
  return Array.from({ length: count }, () => {
    const parts = Array.from({ length: 2 + Math.floor(random() * 7) }, () => pick(SYLLABLES, random));
    if (random() < 0.05) parts[1] = pick(BEYOND_ASCII, random);
    return parts.join("");
  });
}

/** Between -1 and 1, as an embedding's are. */
export function floats(count: number): Float32Array {
  const random = seededRandom();
  return Float32Array.from({ length: count }, () => random() * 2 - 1);
}

/** What `weights` of python/functions.py gives. */
export function weights(count: number, length: number): Record<string, number[]> {
  const entry = (i: number): [string, number[]] => [`layers.${i}.bias`, Array.from({ length }, (_, j) => j / 8 + i)];
  return Object.fromEntries(Array.from({ length: count }, (_, i) => entry(i)));
}
