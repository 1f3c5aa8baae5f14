package agent

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allot-sched/allot/examples/allot/internal/nodeapi"
)

func (r *rig) session(job string, session nodeapi.Session) nodeapi.WorkerID {
	id := r.launch(job, nodeapi.Launch{Command: []string{"sh", "-i"}, Env: map[string]string{"MINE": "kept", "PS1": "ready> "}, Session: &session})
	r.follow(id, "ready> ")
	return id
}

func (r *rig) send(input nodeapi.TerminalInput) {
	require.NoError(r.t, r.WriteTerminal(r.t.Context(), input))
}

func TestATerminalOutlivesItsClientsAndItsAgent(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	id := r.session("a", nodeapi.Session{})
	count := nodeapi.TerminalInput{ID: id, Client: "first", Seq: 1, Data: []byte("n=$((n+1))\n")}
	r.send(count)
	r.stop()
	r.start()
	r.send(count) // A retry.
	r.send(nodeapi.TerminalInput{ID: id, Client: "second", Seq: 1, Rows: 40, Cols: 132, Data: []byte("echo n=$n $(stty size); sh -c 'echo a$0; exec sleep 600' sleep\n")})
	assert.Contains(t, r.follow(id, "asleep\r\n"), "n=1 40 132\r\n")

	r.send(nodeapi.TerminalInput{ID: id, Data: []byte{'C' - '@'}})
	r.follow(id, "^C\r\nready> ")
	r.send(nodeapi.TerminalInput{ID: id, Data: []byte("exit 4\n")})
	assert.Equal(t, nodeapi.Exit{Ending: nodeapi.Exited, Code: 4}, r.awaitExit(id))
	assert.ErrorIs(t, r.WriteTerminal(t.Context(), count), nodeapi.ErrUnknownWorker)
}

func TestASessionIsWarnedSavedAndRestored(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	hooks := nodeapi.Session{Save: `echo "$MINE $(cat note)" >saved; echo stored`, Restore: `echo "$MINE: $(cat saved)"; exit 3`}
	id := r.session("a", hooks)
	assert.NotContains(t, r.follow(id, "ready> "), "restor")

	r.evict(id, time.Hour)
	r.follow(id, "this session is being evicted (fair-share). Its save hook runs in 30m0s")
	r.send(nodeapi.TerminalInput{ID: id, Data: []byte("echo last words >note; exit\n")})
	assert.Equal(t, nodeapi.Exit{Ending: nodeapi.Stopped, Detail: "fair-share"}, r.awaitExit(id))
	assert.Contains(t, r.follow(id, ""), "stored\r\n")

	hooks.Restoring = true
	assert.Contains(t, r.follow(r.session("b", hooks), "ready> "), "kept: kept last words\r\nallot: the restore hook failed with status 3")
}

func TestAnUnattendedSessionIsSavedWhileItsShellLives(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	id := r.session("a", nodeapi.Session{Save: "kill -0 $(cat pid) && echo yes >saved"})
	r.send(nodeapi.TerminalInput{ID: id, Data: []byte("echo $$ >pid\n")})
	r.file("pid")
	r.evict(id, 6*time.Second)
	assert.Equal(t, nodeapi.Stopped, r.awaitExit(id).Ending)
	assert.Equal(t, "yes", r.file("saved"))
}

func TestASaveHookCannotOutstayTheGrace(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	id := r.session("a", nodeapi.Session{Save: "echo >saving; sleep 600"})
	r.evict(id, time.Hour)
	r.follow(id, "evicted")
	r.send(nodeapi.TerminalInput{ID: id, Data: []byte("exit\n")})
	r.file("saving")
	r.evict(id, 0)
	assert.Equal(t, "fair-share; the save hook ran out of time", r.awaitExit(id).Detail)
}

func TestACancelledSessionIsNotSaved(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	id := r.session("a", nodeapi.Session{Save: "touch saved"})
	r.Stop(id, nodeapi.Stop{Cause: nodeapi.CauseCancelled, Grace: time.Hour})
	assert.Equal(t, nodeapi.Stopped, r.awaitExit(id).Ending)
	assert.NoFileExists(t, filepath.Join(r.work, "saved"))
}
