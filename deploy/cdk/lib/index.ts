export { addAgent, type AgentProps } from "./agent";
export type { DrainedGroup, Overflow, PromisedQueue, ScaledService, Schedule } from "./entries";
export { Headroom, type HeadroomProps } from "./headroom";
