package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allot-sched/allot/internal/promised"
)

func TestPromisedCommands(t *testing.T) {
	require.NoError(t, promised.Check("testdata/promised/commands.txt", promised.Commands(rootCommand())))
}
