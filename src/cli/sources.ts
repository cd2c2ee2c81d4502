import { Option } from "commander";
import { isHttpText, nameOfUrl } from "../checkpoint/sources/url-names.js";
import { UsageError } from "./exit.js";
import { collect } from "./options.js";

export interface SourceFlags {
  header?: string[] | undefined;
}

export function headerOption(): Option {
  return new Option("-H, --header <header>", 'send "Name: value" to a URL\'s server (repeatable)').argParser(collect);
}

/** No message shows a header or a whole URL, which may have credentials. */
export function toHeaders({ header = [] }: SourceFlags): [string, string][] {
  return header.map((text) => {
    const at = text.indexOf(":");
    if (at < 1) throw new UsageError('Each --header must be "Name: value".');
    return [text.slice(0, at), text.slice(at + 1)];
  });
}

export function toSource(argument: string): string | URL {
  if (!isHttpText(argument)) return argument;
  if (!URL.canParse(argument)) throw new UsageError("An argument starts as a URL does, but is no valid one.");
  return new URL(argument);
}

/** How the output names an argument. */
export function nameOfSource(argument: string): string {
  return /^(?!file:)[a-z][a-z\d+]+:\/\//i.test(argument) ? nameOfUrl(argument) : argument;
}
