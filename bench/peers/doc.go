// Package peers measures placement, victim search and fair-share order beside
// those of Kueue, by calling Kueue's own code on the same cluster. It has only
// tests and benchmarks; docs/performance.md gives the method and the figures.
package peers
