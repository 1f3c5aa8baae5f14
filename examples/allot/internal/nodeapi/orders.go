package nodeapi

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"time"
)

// WorkerID names one rank of one attempt.
type WorkerID struct {
	Job     string `json:"job"`
	Attempt int    `json:"attempt"`
	Rank    int    `json:"rank,omitzero"`
}

func (id WorkerID) String() string { return fmt.Sprintf("%s/%d/%d", id.Job, id.Attempt, id.Rank) }

// Compare orders ids by job, attempt and rank.
func (id WorkerID) Compare(other WorkerID) int {
	return cmp.Or(cmp.Compare(id.Job, other.Job), cmp.Compare(id.Attempt, other.Attempt), cmp.Compare(id.Rank, other.Rank))
}

// Orders is everything that the server wants of one node.
type Orders struct {
	// Epoch rises whenever a server starts to lead, and Seq within an epoch.
	Epoch uint64 `json:"epoch"`
	Seq   uint64 `json:"seq"`
	// Incarnation echoes [Report.Incarnation].
	Incarnation uint64 `json:"incarnation"`
	// Heartbeat is the longest that the agent should go without a report.
	Heartbeat time.Duration `json:"heartbeat,omitzero"`
	// Describe asks for a report with [Report.Machine].
	Describe bool   `json:"describe,omitzero"`
	Workers  []Want `json:"workers,omitzero"`
	// Repair, unless zero, asks for one run of the repair hook for this number.
	Repair uint64 `json:"repair,omitzero"`
}

// Want is a worker that the server counts as being on the node.
type Want struct {
	ID WorkerID `json:"id"`
	// Launch is left out once the agent has reported the worker. An agent that
	// has neither has lost its disk, and reports the worker as [Lost].
	Launch *Launch `json:"launch,omitzero"`
	// Stop ends the worker. One that has not started never does.
	Stop *Stop `json:"stop,omitzero"`
}

// Launch says how to start a worker.
type Launch struct {
	// Command is a program and its arguments; no shell reads it. A session may
	// leave it empty for the user's login shell.
	Command []string `json:"command,omitzero"`
	// Dir is the working directory. The default is the user's home.
	Dir string `json:"dir,omitzero"`
	// Env is added to a plain login environment.
	Env map[string]string `json:"env,omitzero"`
	// User is the account on the node that the worker runs as.
	User string `json:"user,omitzero"`
	// Name and Group are the job's, for its environment.
	Name  string `json:"name,omitzero"`
	Group string `json:"group,omitzero"`

	// GPUs are indexes into [Machine.Inside].
	GPUs []int `json:"gpus,omitzero"`
	// MilliCPU and MemoryBytes are limits where the node can enforce them.
	MilliCPU    int64 `json:"milli_cpu,omitzero"`
	MemoryBytes int64 `json:"memory_bytes,omitzero"`

	// Ranks is the size of the gang. MasterAddr is [Machine.Address] of rank 0's
	// node, and MasterPort comes from [MasterPort].
	Ranks      int    `json:"ranks,omitzero"`
	MasterAddr string `json:"master_addr,omitzero"`
	MasterPort int    `json:"master_port,omitzero"`

	// ProtectedUntil is zero for a job that has no protection.
	ProtectedUntil time.Time `json:"protected_until,omitzero"`
	// Session gives the worker a terminal.
	Session *Session `json:"session,omitzero"`
}

// Session is what makes a worker an interactive, restorable session. The hooks
// are shell commands, run as the user in the worker's directory and environment.
type Session struct {
	// Save runs when the session is evicted, after the user has been warned.
	Save string `json:"save,omitzero"`
	// Restore runs in the terminal before the command, if Restoring is set.
	Restore   string `json:"restore,omitzero"`
	Restoring bool   `json:"restoring,omitzero"`
}

// CauseCancelled is the one [Stop.Cause] for which a session is not saved.
const CauseCancelled = "cancelled"

// Stop asks for SIGTERM now and SIGKILL after Grace, counted from when the agent
// first hears of it. A later Stop can only bring that forward.
type Stop struct {
	// Cause is the engine's cause, or other words to show the user.
	Cause string        `json:"cause,omitzero"`
	Grace time.Duration `json:"grace,omitzero"`
}

// MasterPort returns the rendezvous port of an attempt, given rank 0's GPUs. No
// two GPU jobs on a node get the same port; jobs without GPUs rarely do. All are
// below the range that Linux hands out by itself.
func MasterPort(job string, attempt int, gpus []int) int {
	if len(gpus) > 0 {
		return 29500 + gpus[0]
	}
	return 20000 + int(crc32.ChecksumIEEE(fmt.Appendf(nil, "%s/%d", job, attempt))%9000)
}
