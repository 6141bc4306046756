// A real Kafka broker and a real PostgreSQL, on loopback and in temporary folders. The benchmark uses them too.
import { execFile, execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import {
  chownSync,
  closeSync,
  existsSync,
  mkdtempSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import pg from "pg";

const HOST = "127.0.0.1";
const pathTo = (relative) => fileURLToPath(new URL(relative, import.meta.url));

export function program(name, debianPackage, folders = []) {
  const found = [...folders, ...process.env.PATH.split(delimiter)].map((folder) => join(folder, name)).find(existsSync);
  if (found === undefined)
    throw new Error(`These tests need the program ${name}. On Debian: apt-get install ${debianPackage}`);
  return found;
}

async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, HOST));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

/** A server that can be killed and started again on the same files. */
function service(folder, command, args, options, isReady) {
  const log = join(folder, "log");
  let child;
  const signal = (name) => child?.exitCode === null && child.signalCode === null && process.kill(-child.pid, name);
  process.once("exit", () => signal("SIGKILL"));
  const own = {
    pid: () => child.pid,
    async start() {
      const descriptor = openSync(log, "w");
      child = spawn(command, args, {
        ...options,
        cwd: folder,
        detached: true,
        stdio: ["ignore", descriptor, descriptor],
      });
      closeSync(descriptor);
      while (!(await isReady(readFileSync(log, "utf8")))) {
        if (child.exitCode !== null)
          throw new Error(`${command} did not start:\n${readFileSync(log, "utf8").slice(-3000)}`);
        await sleep(100);
      }
    },
    async kill(name = "SIGKILL") {
      if (signal(name)) await once(child, "exit");
    },
    async stop() {
      await own.kill();
      rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
    },
  };
  return own;
}

/** The jars that a pom names, fetched once. */
export function jarsOf(pom, name) {
  const folder = pathTo(`../../node_modules/.cache/${name}`);
  if (!existsSync(folder)) {
    const args = [
      "-q",
      "-f",
      pom,
      "dependency:copy-dependencies",
      "-DincludeScope=runtime",
      `-DoutputDirectory=${folder}.draft`,
    ];
    execFileSync(program("mvn", "maven"), args, { stdio: "inherit" });
    renameSync(`${folder}.draft`, folder);
  }
  return folder;
}

const answers = (port) =>
  new Promise((resolve) => {
    const socket = connect(port, HOST, () => resolve(socket.destroy())).on("error", () => resolve(false));
  });

/** With `isSecured`, a second listener takes TLS and SASL PLAIN, as the clouds do. `isTuned` lets Java compile for speed. */
export async function startKafka({ isSecured = false, isTuned = false } = {}) {
  const folder = mkdtempSync(join(tmpdir(), "tidemark-kafka-"));
  const [port, controller, secure] = await freePorts(3);
  const java = program("java", "default-jre-headless");
  const flags = [
    "-Xmx768m",
    "-XX:+UseSerialGC",
    ...(isTuned ? [] : ["-XX:TieredStopAtLevel=1"]),
    "-cp",
    join(jarsOf(pathTo("../services/pom.xml"), "kafka-4.2.2"), "*"),
  ];
  const listeners = `PLAINTEXT://${HOST}:${port},CONTROLLER://${HOST}:${controller}${isSecured ? `,SASL_SSL://${HOST}:${secure}` : ""}`;
  const certificate = join(folder, "certificate.pem");
  const properties = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.quorum.bootstrap.servers": `${HOST}:${controller}`,
    listeners,
    "advertised.listeners": listeners,
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL",
    "log.dirs": join(folder, "data"),
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "broker.session.timeout.ms": 3000,
    "broker.heartbeat.interval.ms": 500,
  };
  if (isSecured) {
    const key = join(folder, "key.pem");
    const subject = ["-subj", "/CN=broker", "-addext", `subjectAltName=IP:${HOST}`];
    execFileSync(
      program("openssl", "openssl"),
      ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate, ...subject],
      { stdio: "ignore" },
    );
    writeFileSync(key, readFileSync(certificate), { flag: "a" });
    Object.assign(properties, {
      "ssl.keystore.type": "PEM",
      "ssl.keystore.location": key,
      "sasl.enabled.mechanisms": "PLAIN",
      "listener.name.sasl_ssl.plain.sasl.jaas.config":
        'org.apache.kafka.common.security.plain.PlainLoginModule required user_ann="open sesame";',
    });
  }
  writeFileSync(
    join(folder, "server.properties"),
    Object.entries(properties)
      .map((pair) => pair.join("="))
      .join("\n"),
  );
  const clusterId = `A${Buffer.from(randomUUID()).toString("base64url").slice(0, 20)}A`;
  await promisify(execFile)(
    java,
    [...flags, "kafka.tools.StorageTool", "format", "--standalone", "-t", clusterId, "-c", "server.properties"],
    { cwd: folder },
  );
  const broker = service(
    folder,
    java,
    [...flags, "kafka.Kafka", "server.properties"],
    {},
    (log) => log.includes("Kafka Server started") && answers(port),
  );
  await broker.start();
  const { Admin } = await kafkaLibrary();
  const admin = async (work) => {
    const client = new Admin({ clientId: "tests", bootstrapBrokers: [`${HOST}:${port}`] });
    return work(client).finally(() => client.close());
  };
  return {
    ...broker,
    brokers: `${HOST}:${port}`,
    secureBrokers: `${HOST}:${secure}`,
    certificate,
    admin,
    /** Returns its URL. */
    async createTopic(topic, partitions, configs = {}) {
      const own = Object.entries(configs).map(([name, value]) => ({ name, value: String(value) }));
      await admin((client) => client.createTopics({ topics: [topic], partitions, replicas: 1, configs: own }));
      return `kafka://${HOST}:${port}/${topic}`;
    },
    async kcat(args, input = "") {
      const running = promisify(execFile)(program("kcat", "kcat"), ["-b", `${HOST}:${port}`, "-q", ...args], {
        maxBuffer: 2 ** 30,
      });
      running.child.stdin.on("error", () => {}).end(input);
      return (await running).stdout;
    },
  };
}

export function kafkaLibrary() {
  Promise.withResolvers ??= () => {
    const own = {};
    return Object.assign(own, { promise: new Promise((resolve, reject) => Object.assign(own, { resolve, reject })) });
  };
  return import("@platformatic/kafka");
}

export const POSTGRES_PASSWORD = "s3cret/pw";

export async function startPostgres() {
  const versions = existsSync("/usr/lib/postgresql") ? readdirSync("/usr/lib/postgresql").sort((a, b) => b - a) : [];
  const tool = (name) =>
    program(
      name,
      "postgresql",
      versions.map((version) => `/usr/lib/postgresql/${version}/bin`),
    );
  const folder = mkdtempSync(join(tmpdir(), "tidemark-postgres-"));
  // PostgreSQL refuses to run as root.
  const user = process.getuid?.() === 0 ? { uid: 65_534, gid: 65_534 } : {};
  if (user.uid) chownSync(folder, user.uid, user.gid);
  writeFileSync(join(folder, "password"), POSTGRES_PASSWORD);
  await promisify(execFile)(
    tool("initdb"),
    [
      "-D",
      "data",
      "-U",
      "app",
      "-A",
      "scram-sha-256",
      "--pwfile",
      "password",
      "-E",
      "UTF8",
      "--no-locale",
      "--no-sync",
    ],
    { cwd: folder, ...user },
  );
  const [port] = await freePorts(1);
  const query = async (sql, values) => {
    const client = new pg.Client({
      host: HOST,
      port,
      user: "app",
      password: POSTGRES_PASSWORD,
      database: "postgres",
      options: "-c timezone=UTC",
    }).on("error", () => {});
    await client.connect();
    return client
      .query({ text: sql, values, rowMode: "array" })
      .then(({ rows }) => rows)
      .finally(() => client.end());
  };
  const server = service(folder, tool("postgres"), ["-D", "data", "-p", port, "-h", HOST, "-k", ""], user, () =>
    query("select").catch(() => false),
  );
  await server.start();
  return {
    ...server,
    // Its backends have process groups of their own, and this ends them all without a checkpoint.
    kill: () => server.kill("SIGQUIT"),
    stop: () => server.kill("SIGQUIT").then(server.stop),
    port,
    query,
    psql: tool("psql"),
    urlOf: (table, options = "") =>
      `postgres://app:${encodeURIComponent(POSTGRES_PASSWORD)}@${HOST}:${port}/postgres?table=${table}${options}`,
  };
}
