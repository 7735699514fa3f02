// The images of a release, made from a small program, and read by skopeo and umoci.

import assert from "node:assert/strict";
import { X509Certificate } from "node:crypto";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { DEPLOY, run, SCRATCH } from "./tools";

const PROGRAM = "/bin/true";

/** Builds an image, and returns its configuration and the folder of its files. Both tools verify the digests. */
function build(name: string, platform: string, ...flags: string[]) {
  run(join(DEPLOY, "image"), [...flags, PROGRAM, platform, `${name}.tar`]);
  run("skopeo", ["copy", `oci-archive:${name}.tar`, `oci:${name}:copy`]);
  run("umoci", ["unpack", "--rootless", "--image", `${name}:copy`, `${name}-bundle`]);
  const image = JSON.parse(run("skopeo", ["inspect", "--config", `oci-archive:${name}.tar`]));
  return { image, root: join(SCRATCH, `${name}-bundle`, "rootfs") };
}

test("an image to copy from holds only its program", () => {
  const { image, root } = build("bare", "arm64");
  assert.equal(image.architecture, "arm64");
  assert.deepEqual(readdirSync(root), ["true"]);
  assert.deepEqual(readFileSync(join(root, "true")), readFileSync(PROGRAM));
});

test("a standalone image runs without root, and trusts just the public authorities", () => {
  const { image, root } = build("standalone", "amd64", "--standalone");
  assert.deepEqual(image.config, { User: "65532:65532", Entrypoint: ["/true"] });
  const bundle = "etc/ssl/certs/ca-certificates.crt";
  const modes = ["true", "etc", "etc/ssl", "etc/ssl/certs", bundle].map((path) => statSync(join(root, path)).mode & 0o777);
  assert.deepEqual(modes, [0o755, 0o755, 0o755, 0o755, 0o644]);

  const certificates = readFileSync(join(root, bundle), "utf8").split(/^(?=-----BEGIN)/m);
  assert.equal(certificates.length, readdirSync("/usr/share/ca-certificates/mozilla").length);
  assert.ok(certificates.some((pem) => new X509Certificate(pem).subject.includes("Amazon Root CA 1")));
});
