package supervisor

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/allot-sched/allot/examples/allot/internal/nodeapi"
)

// Shell runs hooks and prefixes.
const Shell = "/bin/sh"

func launchFailed(err error) *nodeapi.Exit {
	return &nodeapi.Exit{Ending: nodeapi.LaunchFailed, Code: -1, Detail: err.Error()}
}

// start launches the command, or says how the worker ended instead.
func (r *run) start() *nodeapi.Exit {
	// Root may be denied a directory on NFS that the user can enter.
	if _, err := os.Stat(r.job.Dir + "/."); err != nil && !errors.Is(err, fs.ErrPermission) {
		return launchFailed(fmt.Errorf("working directory %s: %w", r.job.Dir, errors.Unwrap(err)))
	}
	var err error
	if r.job.Cgroup != "" {
		if r.cgroupDir, err = r.job.Cgroup.create(r.job.MilliCPU, r.job.MemoryBytes); err != nil {
			return launchFailed(err)
		}
	}
	command, output := r.job.Command, (*os.File)(nil)
	if r.job.Session != nil {
		command = withRestoreHook(command, r.job.Session)
		output, err = r.openTerminal()
	} else {
		output, err = r.openPipe(r.log)
	}
	if err != nil {
		return launchFailed(err)
	}
	defer output.Close()

	r.leader, err = r.spawn(command, output, r.job.Session != nil)
	// A fault in the command is the job's own: no other node would do better.
	switch {
	case errors.Is(err, syscall.ENOENT), errors.Is(err, syscall.ENOTDIR):
		return &nodeapi.Exit{Ending: nodeapi.Exited, Code: 127, Detail: fmt.Sprintf("%q: command not found", command[0])}
	case errors.Is(err, errNoInterpreter), errors.Is(err, syscall.EACCES), errors.Is(err, syscall.E2BIG), errors.Is(err, syscall.EINVAL):
		return &nodeapi.Exit{Ending: nodeapi.Exited, Code: 126, Detail: fmt.Sprintf("run %q in %s: %v", command[0], r.job.Dir, err)}
	case err != nil:
		return launchFailed(fmt.Errorf("run %q: %w", command[0], err))
	}
	if p, ok := findProcess(r.leader); ok {
		r.state.Leader = p.processID
		_ = r.state.write(r.stateFile) // Needed only if this process is killed.
	}
	r.notify(eventState)
	return nil
}

// openPipe returns a file whose input is copied to a writer.
func (r *run) openPipe(to io.Writer) (*os.File, error) {
	from, file, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	r.copying.Go(func() { _, _ = io.Copy(to, from) })
	return file, r.giveToUser(file)
}

// giveToUser lets the job open its own output again, as /dev/stdout.
func (r *run) giveToUser(f *os.File) error {
	if r.job.User == nil {
		return nil
	}
	// Not every system lets a pipe change hands, and those do not need it.
	if err := f.Chown(int(r.job.User.Uid), -1); !errors.Is(err, syscall.EINVAL) {
		return err
	}
	return nil
}

// spawn starts a command as the user, in a session of its own.
func (r *run) spawn(command []string, output *os.File, terminal bool) (pid int, err error) {
	input := output
	if !terminal {
		if input, err = os.Open(os.DevNull); err != nil {
			return 0, err
		}
		defer input.Close()
	}
	attr := &syscall.ProcAttr{
		Dir: r.job.Dir, Env: r.job.Env, Files: []uintptr{input.Fd(), output.Fd(), output.Fd()},
		Sys: &syscall.SysProcAttr{Credential: r.job.User, Setsid: true, Setctty: terminal},
	}
	if r.cgroupDir != nil {
		startInCgroup(attr.Sys, r.cgroupDir)
	}
	failure := error(syscall.ENOENT)
	for _, path := range r.candidates(command[0]) {
		pid, err = syscall.ForkExec(path, command, attr)
		if errors.Is(err, syscall.ENOEXEC) { // A script without "#!".
			pid, err = syscall.ForkExec(Shell, append([]string{Shell, path}, command[1:]...), attr)
		}
		if errors.Is(err, syscall.EACCES) {
			failure = err
		} else if !errors.Is(err, syscall.ENOENT) {
			return pid, err
		} else if _, err := os.Stat(r.fromDir(path)); err == nil {
			failure = errNoInterpreter
		}
	}
	return 0, failure
}

// errNoInterpreter is what ENOENT means of a program that exists.
var errNoInterpreter = errors.New(`its interpreter is missing; check the "#!" line, and for Windows line endings`)

// fromDir resolves a path as the job would, from its working directory.
func (r *run) fromDir(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(r.job.Dir, path)
}

// candidates searches the job's PATH. Only the user can tell which of the results
// they may run.
func (r *run) candidates(program string) (paths []string) {
	if strings.Contains(program, "/") {
		return []string{program}
	}
	for _, variable := range r.job.Env {
		list, ok := strings.CutPrefix(variable, "PATH=")
		if !ok {
			continue
		}
		for _, dir := range filepath.SplitList(list) {
			path := filepath.Join(r.fromDir(dir), program)
			if info, err := os.Stat(path); err == nil && !info.IsDir() || errors.Is(err, fs.ErrPermission) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}
