package disk

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// The campaign's task is a process of concurrent writers. Each kind keeps to a
// ledger: a holder always has between its share and a little more, and a worker
// has a turn's worth only while it has one of the turns.
const (
	block      = 4 * kib
	shareBytes = 256 * kib
	turnBytes  = 512 * kib
	manyFiles  = 280
	placeDirs  = 6 // d0 to d5
)

// writer is one goroutine of the task. Its paths are relative to the task's directory.
type writer struct {
	id    int
	pause time.Duration
}

// path is the writer's own name in one of the directories.
func (w writer) path(i int) string { return fmt.Sprint("d", (w.id+i)%placeDirs, "/w", w.id, "-", i) }

func (w writer) rest() {
	pause := unix.NsecToTimespec(int64(w.pause))
	_ = unix.Nanosleep(&pause, nil) // a signal only shortens it
}

func create(path string, bytes int64) *os.File {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o644)
	check(err)
	if bytes > 0 {
		check(unix.Fallocate(int(file.Fd()), 0, 0, bytes))
	}
	return file
}

func fill(path string, bytes int64) { check(create(path, bytes).Close()) }

func mapAndFill(file *os.File, bytes int) []byte {
	check(file.Truncate(int64(bytes)))
	pages, err := unix.Mmap(int(file.Fd()), 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	check(err)
	for i := 0; i < bytes; i += block {
		pages[i] = 1
	}
	return pages
}

// holder takes its space, and returns a step that keeps it changing.
type holder struct {
	name        string
	least, most int64
	start       func(writer) (step func(i int))
}

var holders = []holder{
	{"appends to many files", manyFiles * block, manyFiles * block, func(w writer) func(int) {
		var files []*os.File
		for i := range manyFiles {
			files = append(files, create(w.path(i), 0))
			_, err := files[i].WriteString("x")
			check(err)
		}
		return func(i int) {
			for _, file := range files {
				_, err := file.WriteAt([]byte("x"), int64(min(i, block-1)))
				check(err)
			}
			time.Sleep(10 * time.Millisecond)
		}
	}},
	{"renames a file", shareBytes, shareBytes, func(w writer) func(int) {
		fill(w.path(0), shareBytes)
		return func(i int) { check(os.Rename(w.path(i), w.path(i+1))) }
	}},
	{"renames a tree", shareBytes, shareBytes + 2*block, func(w writer) func(int) {
		check(os.MkdirAll(w.path(0)+"/sub", 0o755))
		fill(w.path(0)+"/sub/file", shareBytes)
		return func(i int) { check(os.Rename(w.path(i), w.path(i+1))) }
	}},
	{"links and unlinks", shareBytes, shareBytes, func(w writer) func(int) {
		fill(w.path(0), shareBytes)
		return func(i int) { check(errors.Join(os.Link(w.path(i), w.path(i+1)), os.Remove(w.path(i)))) }
	}},
	{"rotates logs", shareBytes, shareBytes + shareBytes/8, func(w writer) func(int) {
		name := func(n int) string { return fmt.Sprint(w.path(0), ".", n) }
		for n := range 8 {
			fill(name(n), shareBytes/8)
		}
		return func(int) {
			for n := 7; n >= 0; n-- {
				check(os.Rename(name(n), name(n+1)))
			}
			fill(name(0), shareBytes/8)
			check(os.Remove(name(8)))
			time.Sleep(50 * time.Millisecond)
		}
	}},
	{"writes to a deleted file", shareBytes, shareBytes, func(w writer) func(int) {
		file := create(w.path(0), shareBytes)
		check(os.Remove(w.path(0)))
		return func(int) {
			_, err := file.WriteAt([]byte("x"), 0)
			check(err)
		}
	}},
	{"writes through a mapping", shareBytes, shareBytes, func(w writer) func(int) {
		file := create(w.path(0), 0)
		pages := mapAndFill(file, shareBytes)
		check(file.Close())
		return func(i int) { pages[i*block%shareBytes]++ }
	}},
}

// worker takes turnBytes, rests, and gives them back.
type worker struct {
	name string
	turn func(w writer, i int)
}

var workers = []worker{
	{"temporary file", func(w writer, i int) {
		file := create(w.path(i), 0)
		check(errors.Join(os.Remove(w.path(i)), unix.Fallocate(int(file.Fd()), 0, 0, turnBytes)))
		w.rest()
		check(file.Close())
	}},
	{"scratch file", func(w writer, _ int) {
		fill(w.path(0), turnBytes)
		w.rest()
		check(os.Remove(w.path(0)))
	}},
	{"truncated file", func(w writer, _ int) {
		fill(w.path(0), turnBytes)
		w.rest()
		check(os.Truncate(w.path(0), 0))
	}},
	{"renamed and truncated file", func(w writer, i int) {
		fill(w.path(i), turnBytes)
		w.rest()
		check(errors.Join(os.Rename(w.path(i), w.path(i+1)), os.Truncate(w.path(i+1), 0)))
	}},
	{"scratch tree", func(w writer, i int) {
		check(os.Mkdir(w.path(i), 0o755))
		fill(w.path(i)+"/file", turnBytes-block)
		w.rest()
		check(os.RemoveAll(w.path(i)))
	}},
	{"mapped file", func(w writer, i int) {
		file := create(w.path(i), turnBytes)
		pages := mapAndFill(file, turnBytes)
		check(errors.Join(file.Close(), os.Remove(w.path(i))))
		w.rest()
		check(unix.Munmap(pages))
	}},
}

// mix is the writers of one round.
type mix struct {
	holders []holder
	workers []worker
	turns   int
}

func newMix(seed uint64) (m mix) {
	random := rand.New(rand.NewPCG(seed, 0))
	for range 1 + random.IntN(3) {
		m.holders = append(m.holders, holders[random.IntN(len(holders))])
	}
	m.turns = 1 + random.IntN(2)
	for range m.turns + 1 + random.IntN(3) {
		m.workers = append(m.workers, workers[random.IntN(len(workers))])
	}
	return m
}

// ledger returns the bounds of what the writers hold once they have all started.
func (m mix) ledger() (least, most int64) {
	for _, h := range m.holders {
		least, most = least+h.least, most+h.most
	}
	return least, most + int64(m.turns)*turnBytes
}

// moves says whether a holder keeps giving its space a new name, which a pass can miss.
func (m mix) moves() bool {
	return slices.ContainsFunc(m.holders, func(h holder) bool {
		return strings.HasPrefix(h.name, "renames") || strings.HasPrefix(h.name, "links")
	})
}

func (m mix) String() string {
	var names []string
	for _, h := range m.holders {
		names = append(names, h.name)
	}
	for _, w := range m.workers {
		names = append(names, w.name)
	}
	return fmt.Sprintf("%q with %d turns", names, m.turns)
}

// runWriters waits for a line, starts the mix whose seed is its argument, and
// prints the time at which the holders had their space.
func runWriters() {
	seed, err := strconv.ParseUint(os.Args[1], 10, 64)
	check(err)
	_, err = fmt.Scanln()
	check(err)
	m, random := newMix(seed), rand.New(rand.NewPCG(seed, 1))
	id := 0
	next := func() writer {
		id++
		return writer{id, 200 * time.Microsecond << random.IntN(5)}
	}
	var started sync.WaitGroup
	for _, h := range m.holders {
		w := next()
		started.Go(func() {
			step := h.start(w)
			go func() {
				for i := 0; ; i++ {
					step(i)
					w.rest()
				}
			}()
		})
	}
	started.Wait()
	fmt.Println(time.Now().UnixNano())

	turns := make(chan struct{}, m.turns)
	for _, worker := range m.workers {
		w := next()
		go func() {
			for i := 0; ; i++ {
				turns <- struct{}{}
				worker.turn(w, i)
				<-turns
			}
		}()
	}
	_, _ = fmt.Scanln() // until the test has gone
}

// The unpacker makes this many packages, and is over its limit after the first so many.
const packages, packagesInLimit = 2500, 2000

func unpackPackage(path string) {
	check(os.MkdirAll(path+"/lib/util", 0o755))
	check(os.WriteFile(path+"/lib/util/i.js", []byte("x"), 0o644))
}

// runUnpacker waits for a line, unpacks a tree of many directories as tar would, prints
// the time at which it passed its limit, and sleeps.
func runUnpacker() {
	_, err := fmt.Scanln()
	check(err)
	var over time.Time
	for i := range packages {
		if unpackPackage(fmt.Sprint("p", i)); i == packagesInLimit {
			over = time.Now()
		}
	}
	fmt.Println(over.UnixNano())
	_, _ = fmt.Scanln() // until the test has gone
}
