// The programs that the checks run. None can reach anything but moto, on loopback.

import { execFileSync, spawn } from "node:child_process";
import { mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";

export const DEPLOY = join(__dirname, "..");
export const SCRATCH = mkdtempSync(join(tmpdir(), "headroom-"));
process.on("exit", () => rmSync(SCRATCH, { recursive: true }));

const environment = {
  PATH: process.env.PATH,
  HOME: SCRATCH,
  AWS_ACCESS_KEY_ID: "test",
  AWS_SECRET_ACCESS_KEY: "test",
  AWS_REGION: "us-east-1",
  AWS_DEFAULT_REGION: "us-east-1",
  AWS_ENDPOINT_URL: "http://127.0.0.1:9",
  AWS_EC2_METADATA_DISABLED: "true",
  CDK_DISABLE_CLI_TELEMETRY: "true",
  CDK_DISABLE_VERSION_CHECK: "true",
  CHECKPOINT_DISABLE: "1",
  NPM_CONFIG_UPDATE_NOTIFIER: "false",
  MOTO_IAM_LOAD_MANAGED_POLICIES: "true",
};

export function run(program: string, args: string[], cwd = SCRATCH): string {
  try {
    return execFileSync(program, args, { cwd, env: environment, encoding: "utf8", stdio: "pipe", maxBuffer: 1e9 });
  } catch (error) {
    throw new Error(`${String(error)}\n${(error as { stdout?: string }).stdout}`, { cause: error });
  }
}

export function aws(...args: string[]): string {
  return run("aws", ["--endpoint-url", environment.AWS_ENDPOINT_URL, "--output", "text", ...args]).trim();
}

export function scratchFile(name: string, text: string): string {
  writeFileSync(join(SCRATCH, name), text);
  return join(SCRATCH, name);
}

/** A folder with zips under a release's names. Nothing here runs them. */
export function emptyRelease(): string {
  for (const program of ["scaler", "drainer"]) {
    run("zip", ["--junk-paths", `headroom-${program}-0-x86_64.zip`, scratchFile("bootstrap", program)]);
  }
  return SCRATCH;
}

/** Returns what stops it. */
export async function startMoto(): Promise<() => void> {
  // Its log goes to a file, because nobody reads a pipe while another program runs.
  const log = join(SCRATCH, "moto.log");
  const stdio = ["ignore", "ignore", openSync(log, "w")] as const;
  const moto = spawn("moto_server", ["--host", "127.0.0.1", "--port", "0"], { env: environment, stdio: [...stdio] });
  while (moto.exitCode === null) {
    await setTimeout(200);
    const url = /Running on (\S+)/.exec(readFileSync(log, "utf8"))?.[1];
    if (url) {
      environment.AWS_ENDPOINT_URL = url;
      return () => moto.kill();
    }
  }
  throw new Error(readFileSync(log, "utf8"));
}
