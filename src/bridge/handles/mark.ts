// The mark by which a handle is known. It has a file of its own, since the options that handles take may hold handles.

/** The key under which a handle, or a member of one, gives its `Member`. */
export const STATE = Symbol("tensorspan.member");

export function isHandleOrMember(value: unknown): boolean {
  return typeof value === "function" && STATE in value;
}
