export { addAgent, type AgentProps } from "./agent";
export type { Broker, DrainedGroup, Overflow, PromisedQueue, QueueOrName, ScaledService, Schedule } from "./entries";
export { Headroom, type HeadroomProps } from "./headroom";
export type { Network } from "./program";
export { HeadroomTeam, type HeadroomTeamProps } from "./team";
