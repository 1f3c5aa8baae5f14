package fairshare_test

import (
	"bytes"
	"fmt"
	"log"
	"time"

	"github.com/allot-sched/allot/fairshare"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// A scheduler joins a live cluster of 64 GPUs, with its own records of the last
// week and of what is running.
func Example() {
	const day = 24 * time.Hour

	// Start a window ago, so that shares and capacity have held since then.
	ledger := must(fairshare.New(fairshare.Config{}, -7*day))
	check(ledger.SetCapacity(64))
	language := must(ledger.Add("language", 3))
	vision := must(ledger.Add("vision", 1))

	// Finished runs are reported. Reports take effect at the next advance.
	check(ledger.Report(language, 32, -6*day, -1*day))
	check(ledger.Report(vision, 24, -5*day, -1*day))
	ledger.Advance(0)

	// A run in progress is started in the past. Keep its receipt, to settle it.
	must(ledger.Start(vision, 32, -1*day, 8*time.Hour))

	for g := range ledger.Groups() {
		s := ledger.Standing(g)
		fmt.Printf("%s: %v GPUs, used %.2f of its budget, owed %d GPU-hours\n",
			ledger.Path(g), s.Units, s.Ratio, s.Deficit/time.Hour.Milliseconds())
	}
	fmt.Println("language may evict vision:", ledger.Leads(language, vision, 25))
	// Output:
	// language: 48 GPUs, used 0.48 of its budget, owed 4224 GPU-hours
	// vision: 16 GPUs, used 1.14 of its budget, owed -384 GPU-hours
	// language may evict vision: true
}

// Protected time is charged at once, and what is not used comes back.
func ExampleLedger_Start() {
	ledger := must(fairshare.New(fairshare.Config{}, 0))
	team := must(ledger.Add("team", 1))
	hours := func() int64 { return ledger.Standing(team).Usage / time.Hour.Milliseconds() }

	receipt := must(ledger.Start(team, 8, 0, 4*time.Hour))
	fmt.Println(hours(), "GPU-hours at the start")

	ledger.Advance(time.Hour)
	check(ledger.Settle(receipt, time.Hour))
	fmt.Println(hours(), "GPU-hours at the end")
	// Output:
	// 32 GPU-hours at the start
	// 8 GPU-hours at the end
}

// Groups with waiting work stand in a Line, which each charge reorders.
func ExampleLine() {
	ledger := must(fairshare.New(fairshare.Config{}, 0))
	check(ledger.SetCapacity(48))
	line := ledger.NewLine()
	line.Add(must(ledger.Add("language", 2)))
	line.Add(must(ledger.Add("vision", 1)))

	for range 6 {
		g, _ := line.First()
		must(ledger.Start(g, 8, 0, time.Hour))
		fmt.Print(ledger.Path(g), " ")
	}
	// Output: language vision language language vision language
}

// Other goroutines report usage and read views while the owner works.
func ExampleView() {
	ledger := must(fairshare.New(fairshare.Config{}, 0))
	team := must(ledger.Add("team", 1))

	reported := make(chan error)
	go func() { reported <- ledger.Report(team, 2, 0, time.Second) }()
	check(<-reported)

	ledger.Advance(time.Second)
	ledger.Publish()

	usage := make(chan int64)
	go func() { usage <- ledger.View().Standing(team).Usage }()
	fmt.Println(<-usage, "GPU-milliseconds")
	// Output: 2000 GPU-milliseconds
}

// Receipts outlive a restart.
func ExampleRestore() {
	ledger := must(fairshare.New(fairshare.Config{}, 0))
	receipt := must(ledger.Start(must(ledger.Add("team", 1)), 1, 0, time.Hour))
	var file bytes.Buffer
	must(ledger.WriteTo(&file))

	restored := must(fairshare.Restore(&file))
	restored.Advance(time.Minute)
	check(restored.Settle(receipt, time.Minute))
	team, _ := restored.Lookup("team")
	fmt.Println(restored.Standing(team).Usage, "GPU-milliseconds")
	// Output: 60000 GPU-milliseconds
}
