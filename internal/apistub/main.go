// Apistub writes the API of packages as Go declarations without bodies, one
// text file to a package. Unlike apidiff's own export data, such files can be
// reviewed, and do not depend on the machine or on the version of Go.
//
//	apistub OUTPUT-DIR MODULE-DIR PACKAGE...
package main

import (
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/allot-sched/allot/internal/compiled"
)

const module = "github.com/allot-sched/allot/"

func main() {
	log.SetFlags(0)
	if len(os.Args) < 4 {
		log.Fatal("usage: apistub OUTPUT-DIR MODULE-DIR PACKAGE...")
	}
	if err := record(os.Args[1], os.Args[2], os.Args[3:]); err != nil {
		log.Fatal(err)
	}
}

func record(output, dir string, paths []string) error {
	packages, err := compiled.Load(dir, paths...)
	if err != nil {
		return err
	}
	for _, p := range packages {
		text, err := stub(p)
		if err != nil {
			return err
		}
		file := filepath.Join(output, strings.TrimPrefix(p.Path(), module)+".txt")
		if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(file, text, 0o644); err != nil {
			return err
		}
	}
	return nil
}
