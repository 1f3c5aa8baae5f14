// Package boundaries holds only tests, of which package may import which.
// docs/architecture.md gives the reasons.
package boundaries
