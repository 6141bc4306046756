/**
 * This node's membership of the cluster's consumer group. Kafka says who the members are, and the leader passes that list on.
 * Every node then works out the same owner for each task.
 *
 * Invariant: no result depends on this. A task's transactional id fences whoever ran it before.
 */

import { hash } from "node:crypto";
import type { Route } from "../connectors/kafka/client.ts";
import { answerOf, type KafkaClient, kafkaNameOf } from "../connectors/kafka/client.ts";
import { Outages } from "../connectors/outages.ts";
import type { Topics } from "./topics.ts";

const [SESSION_TIMEOUT_MS, REBALANCE_TIMEOUT_MS, HEARTBEAT_MS, RETRY_MS] = [6000, 10_000, 500, 300];
const PROTOCOL = "tidemark-1";

/** Each task prefers the members in an order of its own, so that few move when one comes or goes. None gets more than its share. */
export function ownersOf(tasks: readonly string[], members: readonly string[]): string[] {
  const counts = new Map(members.map((member) => [member, 0]));
  return tasks.map((task, i) => {
    const room = Math.floor(i / members.length) + 1;
    const ranked = members
      .map((member) => `${hash("md5", `${task} ${member}`)}${member}`)
      .sort()
      .map((text) => text.slice(32));
    const owner = ranked.find((member) => (counts.get(member) as number) < room) as string;
    counts.set(owner, (counts.get(owner) as number) + 1);
    return owner;
  });
}

export class Group {
  /** The nodes' names. It is empty while this one is no member. */
  members: readonly string[] = [];
  private readonly client: KafkaClient;
  private readonly id: string;
  private readonly node: string;
  private readonly coordinator: Route;
  private readonly onChange: () => void;
  private readonly pauses = new Outages(() => {});
  private memberId = "";
  private generation = -1;

  constructor(topics: Topics, node: string, onChange: () => void) {
    this.client = topics.newClient();
    this.id = topics.name;
    this.node = node;
    this.coordinator = this.client.coordinatorOf("group", this.id);
    this.onChange = onChange;
  }

  /** Until it has left. */
  async run(): Promise<void> {
    for (let isMember = false; !this.pauses.isStopped; ) {
      try {
        await (isMember ? this.heartbeat() : this.join());
        isMember = true;
        await this.pauses.wait(HEARTBEAT_MS);
      } catch (error) {
        const name = kafkaNameOf(error);
        if (this.pauses.isStopped) return;
        if (/AUTHORIZATION|INCONSISTENT_GROUP|INVALID_SESSION/.test(name)) throw error;
        if (name === "MEMBER_ID_REQUIRED") this.memberId = answerOf<{ memberId: string }>(error)?.memberId ?? "";
        if (name === "UNKNOWN_MEMBER_ID") {
          this.memberId = "";
          this.note([]);
        }
        const mustJoin = /MEMBER_ID|REBALANCE|GENERATION/.test(name);
        isMember &&= !mustJoin;
        if (!mustJoin) await this.pauses.wait(RETRY_MS).catch(() => {});
      }
    }
  }

  private note(members: readonly string[]): void {
    this.members = members;
    this.onChange();
  }

  private async join(): Promise<void> {
    const { client, coordinator, id } = this;
    const protocols = [{ name: PROTOCOL, metadata: Buffer.from(this.node) }];
    const { memberId, generationId, members } = await client.ask(
      coordinator,
      "joinGroupV5",
      [id, SESSION_TIMEOUT_MS, REBALANCE_TIMEOUT_MS, this.memberId, null, "tidemark", protocols],
      "join",
    );
    this.memberId = memberId;
    const assignment = Buffer.from(
      JSON.stringify([...new Set(members.map(({ metadata }) => metadata.toString()))].sort()),
    );
    const assignments = members.map((member) => ({ memberId: member.memberId, assignment }));
    const answer = await client.ask(
      coordinator,
      "syncGroupV3",
      [id, generationId, memberId, null, null, null, assignments],
      "join",
    );
    this.generation = generationId;
    this.note(JSON.parse(answer.assignment.toString()));
  }

  /** Fails unless `members` is current. A task asks before it starts, so that a node which wakes does not fence its successor. */
  async heartbeat(): Promise<void> {
    await this.client.ask(this.coordinator, "heartbeatV3", [this.id, this.generation, this.memberId, null]);
  }

  async leave(): Promise<void> {
    this.pauses.stop();
    await this.client.ask(this.coordinator, "leaveGroupV3", [this.id, [{ memberId: this.memberId }]]).catch(() => {});
    this.client.close();
  }
}
