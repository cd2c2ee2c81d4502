export function isHttpText(text: string): boolean {
  return /^https?:\/\//i.test(text);
}

/** What messages show of a URL. The user, the password, the query and the fragment may be credentials. */
export function nameOfUrl(url: URL | string): string {
  if (typeof url === "string") return URL.canParse(url) ? nameOfUrl(new URL(url)) : "an invalid URL";
  return `${url.protocol}//${url.host}${url.pathname}`;
}
