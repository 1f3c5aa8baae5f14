package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func compile(t *testing.T, source string) *types.Package {
	t.Helper()
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "p.go", source, 0)
	require.NoError(t, err)
	p, err := (&types.Config{IgnoreFuncBodies: true}).Check("p", files, []*ast.File{file}, nil)
	require.NoError(t, err)
	return p
}

func TestStubKeepsWhatIsPromised(t *testing.T) {
	text, err := stub(compile(t, `package p
		type base struct{ rows []int }
		func (*base) Len() int { return 0 }
		func (base) hidden() {}
		type Table struct { base; Name string "json:\"name\"" }
		func (t Table) Has(name string) bool { return false }
		type Handle struct{ index, generation int }
		type Code string
		const Full Code = "full"
		const Quarter, private = 0.25, 1
		var Err error
		func New(names ...string) *Table { return nil }`))
	require.NoError(t, err)

	words := strings.Join(strings.Fields(string(text)), " ")
	for _, want := range []string{
		"type Table struct { Name string `json:\"name\"` _ func() ",
		"func (*Table) Len() int", "func (Table) Has(name string) bool", "type Handle struct { _ int ",
		`const Full Code = "full"`, "const Quarter = 1.0 * 1 / 4", "var Err error", "func New(names ...string) *Table",
	} {
		assert.Contains(t, words, want)
	}
	assert.NotRegexp(t, "base|hidden|private", words)
	compile(t, string(text))
}

func TestStubRefusesFieldsThatItWouldLose(t *testing.T) {
	_, err := stub(compile(t, `package p; type base struct{ Name string }; type Table struct{ *base }`))
	assert.ErrorContains(t, err, "p.Table: the unexported base promotes")
}
