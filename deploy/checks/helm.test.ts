// What the real Helm makes of the chart, and what promtool makes of its alerts and its dashboard.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { parse, parseAllDocuments } from "yaml";
import type { Json } from "./deployment";
import { DEPLOY, run, scratchFile } from "./tools";

const CHART = join(DEPLOY, "helm/headroom");

function read(path: string): string {
  return readFileSync(join(DEPLOY, path), "utf8");
}

function render(values: Json = {}): Json[] {
  const file = scratchFile("values.json", JSON.stringify({ image: { repository: "operator" }, ...values }));
  const manifests = run("helm", ["template", "headroom", CHART, "--namespace", "headroom", "--values", file]);
  return parseAllDocuments(manifests).map((document) => document.toJS());
}

function ofKind(objects: Json[], kind: string): Json[] {
  return objects.filter((object) => object.kind === kind);
}

/** Returns the rules of all roles that name a resource, without that name. */
function rulesFor(resource: string, values: Json = {}): Json[] {
  const rules = render(values).flatMap((object) => object.rules ?? []);
  return rules.filter((rule) => rule.resources.includes(resource)).map((rule) => ({ verbs: rule.verbs, names: rule.resourceNames }));
}

test("the chart has the package's version", () => {
  const version = /^version = "(.*)"$/m.exec(read("../Cargo.toml"))?.[1];
  const chart = parse(read("helm/headroom/Chart.yaml"));
  assert.deepEqual([chart.version, chart.appVersion], [version, version]);
});

test("a release for some namespaces has no right in the cluster", () => {
  const objects = render({ namespaces: ["shop", "123"] });
  assert.deepEqual(objects.filter((object) => object.kind.startsWith("Cluster")), []);
  for (const kind of ["Role", "RoleBinding"]) {
    assert.deepEqual(ofKind(objects, kind).map((object) => object.metadata.namespace).sort(), ["123", "headroom", "shop"]);
  }
});

test("only the Secrets that the installer names can be read", () => {
  for (const values of [{}, { secrets: "none" }, { secrets: [] }]) assert.deepEqual(rulesFor("secrets", values), []);
  assert.deepEqual(rulesFor("secrets", { secrets: "all" }), [{ verbs: ["get"], names: undefined }]);
  assert.deepEqual(rulesFor("secrets", { secrets: ["none"] }), [{ verbs: ["get"], names: ["none"] }]);
});

test("pods are patched only for deletion costs, and other kinds only through their scale", () => {
  assert.deepEqual(rulesFor("pods")[0].verbs, ["list", "watch", "patch"]);
  assert.deepEqual(rulesFor("pods", { deletionCosts: false })[0].verbs, ["list", "watch"]);
  const values = { otherTargets: [{ group: "argoproj.io", resources: ["rollouts"] }] };
  assert.deepEqual(rulesFor("rollouts/scale", values)[0].verbs, ["get", "patch"]);
  assert.deepEqual(rulesFor("rollouts", values), []);
});

test("values become the operator's flags, and it never takes the node's role", () => {
  const [deployment] = ofKind(
    render({
      namespaces: ["shop"],
      allowQueues: { "*": ["common"], shop: ["shop-*", "012345678901/orders"] },
      allowMetrics: { shop: ["Shop: #1/*"] },
      deletionCosts: false,
      aws: { region: "eu-west-1", account: "012345678901" },
    }),
    "Deployment",
  );
  const [container] = deployment.spec.template.spec.containers;
  assert.deepEqual(container.args, [
    "run",
    "--listen=0.0.0.0:9090",
    "--lease=headroom-operator",
    "--namespace=shop",
    "--allow-queue=*=common",
    "--allow-queue=shop=shop-*",
    "--allow-queue=shop=012345678901/orders",
    "--allow-metrics=shop=Shop: #1/*",
    "--no-deletion-costs",
    "--aws-account=012345678901",
  ]);
  assert.deepEqual(container.env, [
    { name: "AWS_EC2_METADATA_DISABLED", value: "true" },
    { name: "AWS_REGION", value: "eu-west-1" },
  ]);
});

test("a mistake in the values is refused by name", () => {
  const mistakes: [Json, RegExp][] = [
    [{ image: { repository: "" } }, /Set image.repository/],
    [{ namespace: ["shop"] }, /'namespace' not allowed/],
    [{ namespaces: null }, /missing property 'namespaces'/],
    [{ aws: { acount: "1" } }, /'acount' not allowed/],
    [{ aws: { account: 123456789012 } }, /aws\/account/],
    [{ secrets: "redis" }, /at '\/secrets'/],
    [{ allowQueues: { shop: "shop-*" } }, /allowQueues\/shop/],
    [{ otherTargets: [{ group: "*", resources: ["*"] }] }, /otherTargets\/0/],
  ];
  for (const [values, message] of mistakes) assert.throws(() => render(values), message);
});

test("the alerts fire when they should, and the PrometheusRule holds them", () => {
  run("promtool", ["check", "rules", join(CHART, "monitoring/alerts.yaml")]);
  run("promtool", ["test", "rules", join(DEPLOY, "checks/alerts.yaml")]);
  const [rule] = ofKind(render({ prometheusRule: { enabled: true, labels: { release: "prometheus" } } }), "PrometheusRule");
  assert.deepEqual(rule.spec, parse(read("helm/headroom/monitoring/alerts.yaml")));
  assert.equal(rule.metadata.labels.release, "prometheus");
});

test("the dashboard's queries are valid PromQL", () => {
  const targets: Json[] = JSON.parse(read("helm/headroom/monitoring/dashboard.json")).panels.flatMap((panel: Json) => panel.targets);
  const rules = targets.map(({ expr }, index) => ({ record: `query_${index}`, expr }));
  const file = scratchFile("queries.json", JSON.stringify({ groups: [{ name: "dashboard", rules }] }));
  assert.match(run("promtool", ["check", "rules", file]), /SUCCESS: [1-9]\d* rules found/);
});

test("the manual has every value, and every metric of the alerts and the dashboard", () => {
  const manual = read("../docs/reference/kubernetes.md");
  const queries = read("helm/headroom/monitoring/alerts.yaml") + read("helm/headroom/monitoring/dashboard.json");
  const names = [...Object.keys(parse(read("helm/headroom/values.yaml"))), ...(queries.match(/headroom_\w+/g) ?? [])];
  assert.deepEqual(names.filter((name) => !new RegExp(`\`${name}[\`.]`).test(manual)), []);
});
