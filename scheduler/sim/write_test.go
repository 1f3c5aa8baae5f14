package sim_test

import (
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allot-sched/allot/scheduler"
	"github.com/allot-sched/allot/scheduler/sim"
)

func TestUsersTextStaysText(t *testing.T) {
	const name, escape = `<img src=x onerror="alert(1)">`, "\x1b[2J"
	report, log := run(t, sim.Config{Topology: cluster(t, 2), Faults: readFaults(t, "5000,,n1,down"), Jobs: []sim.Job{
		{ID: name + escape, Group: name, Tag: name, GPUs: 16, Duration: day, MinRuntime: day / 3, Resumable: true},
		{ID: name + "2", Group: name, GPUs: 99},
	}})
	report.Name = name
	assert.Equal(t, name+escape, parseLog(t, log)[1].Job)

	var page, text strings.Builder
	require.NoError(t, sim.WriteHTML(&page, report, report))
	assert.NotContains(t, page.String(), "<img")
	assert.Contains(t, page.String(), "&lt;img src=x")
	require.NoError(t, sim.WriteText(&text, report))
	assert.NotContains(t, text.String(), escape)
	assert.Contains(t, text.String(), `\x1b[2J`)
}

func TestPageIsWholeAndSelfContained(t *testing.T) {
	report, _ := run(t, busyDays(t, 1, 4))
	var page strings.Builder
	require.NoError(t, sim.WriteHTML(&page, report))
	for _, want := range []string{"<title>language</title>", "<title>unbudgeted</title>", "language/pretraining", report.Gangs[0].Job, "could not resume", "n03"} {
		assert.Contains(t, page.String(), want)
	}
	for _, unwanted := range []string{"NaN", "Inf", "ZgotmplZ", "http:", "https:", "<script", "src="} {
		assert.NotContains(t, page.String(), unwanted)
	}
}

func TestWritersTakeEmptyReports(t *testing.T) {
	refused, _ := run(t, sim.Config{Topology: cluster(t, 1), Jobs: []sim.Job{{ID: "a", GPUs: 99}}})
	for _, write := range []func(io.Writer, ...*sim.Report) error{sim.WriteText, sim.WriteHTML} {
		var out strings.Builder
		require.NoError(t, write(&out, refused, &sim.Report{}))
		assert.Contains(t, out.String(), "1 can never fit")
		assert.Error(t, write(&out))
	}
}

func TestAGroupHasOneColourUnderEveryPlan(t *testing.T) {
	var reports []*sim.Report
	for _, budgets := range [][]scheduler.Budget{
		{{Group: "ant", Share: 3}, {Group: "bee", Share: 1}},
		{{Group: "ant", Share: 1}, {Group: "bee", Share: 3}, {Group: "cat", Share: 9}},
	} {
		report, _ := run(t, sim.Config{Topology: cluster(t, 1), Budgets: budgets, Jobs: readJobs(t, "submit,gpus,duration,group\n0,1,60,ant")})
		reports = append(reports, report)
	}
	var page strings.Builder
	require.NoError(t, sim.WriteHTML(&page, reports...))
	var legend []string
	for _, m := range regexp.MustCompile(`class="[^"]*\b(c\d)"></\w+>\s*(ant|bee|cat)`).FindAllStringSubmatch(page.String(), -1) {
		legend = append(legend, m[2]+" "+m[1])
	}
	assert.Equal(t, []string{"ant c0", "bee c1", "ant c0", "bee c1", "cat c2"}, legend)
}
