package metadata

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"github.com/allot-sched/allot/topology"
)

var hostName = regexp.MustCompile(`^[A-Za-z0-9][-_.A-Za-z0-9]*$`)

// Survey asks on each of the hosts, and returns identities by host name. It runs
// pdsh here, over ssh unless PDSH_RCMD_TYPE says otherwise, and curl there. A
// host that gives no answer has a [topology.Incomplete] finding instead, and it
// is an error if none does.
func (c Config) Survey(ctx context.Context, hosts []string) (map[string]Identity, []topology.Finding, error) {
	s, err := c.service()
	if err != nil {
		return nil, nil, err
	}
	if len(hosts) == 0 {
		return nil, nil, errors.New("there are no hosts to ask")
	}
	for _, host := range hosts {
		if !hostName.MatchString(host) {
			return nil, nil, fmt.Errorf("%q is not a host name", host)
		}
	}
	// -K keeps the domain in the host names of the output.
	args := []string{"-K", "-u", "60", "-w", "-", s.script()}
	if os.Getenv("PDSH_RCMD_TYPE") == "" {
		args = append([]string{"-R", "ssh"}, args...)
	}
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "pdsh", args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(strings.Join(hosts, "\n")+"\n"), &stdout, &stderr
	cmd.WaitDelay = time.Second
	if err := cmd.Run(); err != nil && stderr.Len() > 0 {
		return nil, nil, fmt.Errorf("pdsh: %w: %.200q", err, strings.TrimSpace(stderr.String()))
	} else if err != nil {
		return nil, nil, fmt.Errorf("pdsh: %w", err)
	}

	replies, complaints := byHost(stdout.String(), ": "+replyMark), byHost(stderr.String(), ": ")
	identities := map[string]Identity{}
	var findings []topology.Finding
	for _, host := range hosts {
		lines := replies[host]
		id, err := Identity{}, errors.New("no answer")
		if len(lines) == len(s.paths) {
			id, err = s.identity(lines)
		}
		if err == nil {
			identities[host] = id
			continue
		}
		if lines := complaints[host]; len(lines) > 0 {
			err = fmt.Errorf("%.200q", lines[0])
		}
		findings = append(findings, topology.Finding{Code: topology.Incomplete, Node: host,
			Message: fmt.Sprintf("%s did not say which instance it is: %v", host, err)})
	}
	if len(identities) == 0 {
		return nil, nil, fmt.Errorf("no host answered; %s", findings[0].Message)
	}
	return identities, findings, nil
}

// replyMark tells replies from whatever a login script prints.
const replyMark = "reply="

// script makes the calls of ask with curl, and prints a line for each.
func (s service) script() string {
	quote := func(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
	curl := "curl -fsS -m 5 --retry 2 --noproxy '*'"
	var script strings.Builder
	if s.session {
		fmt.Fprintf(&script, `t=$(%s -X PUT -H '%s: 60' %s); `, curl, sessionTTL, quote(s.url+sessionPath))
		curl += fmt.Sprintf(` -H "%s: $t"`, sessionHeader)
	}
	for key, value := range s.header {
		curl += " -H " + quote(key+": "+value)
	}
	for _, p := range s.paths {
		fmt.Fprintf(&script, `echo "%s$(%s %s | tr -d '\r\n')"; `, replyMark, curl, quote(s.url+p))
	}
	return script.String()
}

// byHost sorts pdsh's "host: text" lines.
func byHost(output, separator string) map[string][]string {
	lines := map[string][]string{}
	for line := range strings.Lines(output) {
		if host, text, ok := strings.Cut(line, separator); ok {
			lines[host] = append(lines[host], strings.TrimSpace(text))
		}
	}
	return lines
}
