package scheduler_test

import (
	"flag"
	"log"
	"testing"
)

// Property tests repeat the same cases unless -rapid.seed says otherwise; 0 picks new ones.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}
