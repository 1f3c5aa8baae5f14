package supervisor

import (
	"bytes"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// executable is this very release, even if an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(bytes.TrimSpace(id))
}

// adoptOrphans makes this process the parent of every descendant that loses its
// own, so that daemonising is no escape. It reports whether that worked.
func adoptOrphans() bool { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == nil }

func nameProcess(name string) { _ = os.WriteFile("/proc/self/comm", []byte(name), 0) }

func findProcess(pid int) (process, bool) {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The second field, the name in parentheses, may hold anything.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if err != nil || len(fields) < 20 {
		return process{}, false
	}
	// A process whose first thread has exited looks dead while its others run.
	p := process{processID: processID{PID: pid}, zombie: fields[0] == "Z" && fields[17] == "1"}
	p.parent, _ = strconv.Atoi(fields[1])
	p.group, _ = strconv.Atoi(fields[2])
	p.Birth, _ = strconv.ParseUint(fields[19], 10, 64)
	return p, true
}

func listProcesses() []process {
	entries, _ := os.ReadDir("/proc")
	var all []process
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if p, ok := findProcess(pid); ok {
				all = append(all, p)
			}
		}
	}
	return all
}
