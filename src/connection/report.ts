/** A line of JSON in which a worker or a server says that it is ready, why it cannot be, or why it hangs up. */
export type Report = Partial<Record<string, unknown>>;

/** A line that is no JSON object gives a report with no fields. */
export function parseReport(line: string): Report {
  try {
    const fields: unknown = JSON.parse(line);
    return typeof fields === "object" ? { ...fields } : {};
  } catch {
    return {};
  }
}
