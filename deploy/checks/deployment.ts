// What a way to deploy creates, in terms that all three share.

/* eslint-disable-next-line @typescript-eslint/no-explicit-any -- templates and state have no types of their own */
export type Json = any;

export interface Statement {
  Sid: string;
  Effect: string;
  Action: string[];
  Resource: string[];
  Condition: Record<string, Record<string, string[]>>;
}

export interface Program {
  /** Runtime, handler, architectures, memory, timeout, retries, the oldest event, days of log, concurrency and network. */
  settings: unknown[];
  /** Those that invoke it. */
  queues: string[];
  variables: Record<string, string>;
  role: Statement[];
  /** Each with its schedule or pattern, its retries and its oldest event. */
  triggers: unknown[][];
}

export interface Deployment {
  functions: Record<string, Program>;
  /** By their descriptions. */
  alarms: Record<string, unknown[]>;
  probe: unknown;
  dashboard: unknown;
}

export function mapValues<T, U>(object: Record<string, T> | undefined, change: (value: T) => U): Record<string, U> {
  return Object.fromEntries(Object.entries(object ?? {}).map(([key, value]) => [key, change(value)]));
}

/** IAM reads one value as a list of one, and a list in any order. */
export function statements(policy: Json): Statement[] {
  const list = (value: string | string[]): string[] => [...new Set([value].flat())].sort();
  const plain = ({ Sid, Effect, Action, Resource, Condition }: Json): Statement => ({
    Sid,
    Effect,
    Action: list(Action),
    Resource: list(Resource),
    Condition: mapValues(Condition, (fields: Json) => mapValues(fields, list)),
  });
  return (policy.Statement as Json[]).map(plain).sort((a, b) => a.Sid.localeCompare(b.Sid));
}

/** The functions read an empty variable as one that is not set. Of a queue's URL, the host differs under moto. */
export function variables(all: Record<string, string>): Record<string, string> {
  const set = Object.fromEntries(Object.entries(all).filter(([, value]) => value !== ""));
  return mapValues(set, (value) => value.replace(/^https?:\/\/[^/]+/, ""));
}

export function inOrder(triggers: unknown[][]): unknown[][] {
  return triggers.sort((a, b) => (typeof a[0]).localeCompare(typeof b[0]));
}
