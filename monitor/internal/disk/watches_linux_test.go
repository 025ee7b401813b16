package disk

import (
	"context"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// listings counts the directories that the latest pass read in full.
func listings(s *sampler) (n int) {
	for _, d := range s.tree.dirs {
		if d.read == s.walker.pass {
			n++
		}
	}
	return n
}

func wantListings(t *testing.T, s *sampler, want int) {
	t.Helper()
	wantMethod(t, agree(t, s, nil), MethodIncremental)
	if got := listings(s); got != want {
		t.Fatalf("%d directories were read, want %d", got, want)
	}
}

func TestOnlyLargeTreesAreWatched(t *testing.T) {
	dir := t.TempDir()
	populate(t, dir, 10, 10)
	s := testSampler(t, Config{Dir: dir})
	take(t, s)
	if wantMethod(t, take(t, s), MethodWalk); s.watches.inotify != nil {
		t.Fatal("a small tree has an inotify instance")
	}

	populate(t, dir+"/big", 10, watchWeight/10)
	if _, err := s.sample(context.Background(), final); err != nil || s.watches.inotify != nil {
		t.Fatalf("the last sample began to watch, or failed: %v", err)
	}
	wantMethod(t, agree(t, s, nil), MethodWalk)
	wantListings(t, s, 0)
	grow(t, dir+"/big/d3/f3", 9*kib)
	wantListings(t, s, 1)
	must(t, os.Rename(dir+"/big", dir+"/d1/moved"))
	wantListings(t, s, 2)

	must(t, os.RemoveAll(dir+"/d1"))
	if agree(t, s, nil); s.watches.inotify != nil {
		t.Fatal("a tree that has shrunk keeps its inotify instance")
	}
}

func TestLargeDirectoryIsNotListedForItsHotFiles(t *testing.T) {
	dir := t.TempDir()
	populate(t, dir, 1, watchWeight)
	s := testSampler(t, Config{Dir: dir})
	take(t, s)
	wantListings(t, s, 0)
	grow(t, dir+"/d0/new", 9*kib)
	wantListings(t, s, 0)
	grow(t, dir+"/d0/f7", 9*kib)
	wantListings(t, s, 1)
	grow(t, dir+"/d0/f7", 9*kib)
	must(t, os.Rename(dir+"/d0/f7", dir+"/d0/new"))
	wantListings(t, s, 0)

	for round := range 3 {
		for i := range maxHotFiles + 10 {
			grow(t, fmt.Sprint(dir, "/d0/more", round, "-", i), 1)
		}
		agree(t, s, nil)
		if hot := len(s.tree.roots[0].find("d0").hot); hot > maxHotFiles {
			t.Fatalf("%d hot files", hot)
		}
	}
}

// Writing into reserved space splits an ext4 file into more extents than its
// inode holds, but only at writeback.
func TestBlocksThatWritebackAddsAreNoticed(t *testing.T) {
	dir := t.TempDir()
	file, err := os.Create(dir + "/file")
	must(t, err)
	defer file.Close()
	must(t, unix.Fallocate(int(file.Fd()), 0, 0, 4*mib))
	for i := range int64(16) {
		_, err := file.WriteAt([]byte{1}, i*256*kib)
		must(t, err)
	}
	s := testSampler(t, Config{Dir: dir})
	s.watches.minWeight = 0
	agree(t, s, nil)
	agree(t, s, nil)
	must(t, file.Sync())
	wantMethod(t, agree(t, s, nil), MethodIncremental)
}

// flood alternates between two files, as the kernel merges a repeated event.
func flood(t *testing.T, dir string, writes int) {
	var files [2]*os.File
	for i := range files {
		var err error
		files[i], err = os.OpenFile(fmt.Sprint(dir, "/f", i), os.O_WRONLY|os.O_APPEND, 0)
		must(t, err)
		defer files[i].Close()
	}
	for i := range writes {
		_, err := files[i%2].Write([]byte{1})
		must(t, err)
	}
}

func TestFloodOfWrites(t *testing.T) {
	queue, err := inotifyLimit("max_queued_events")
	must(t, err)
	dir := t.TempDir()
	populate(t, dir+"/flat", 1, watchWeight)
	populate(t, dir, 2, 2)
	s := testSampler(t, Config{Dir: dir})
	take(t, s)
	wantQuiet := func(flooded string) {
		t.Helper()
		flood(t, flooded, queue+100)
		if queued := s.watches.inotify.end() - s.watches.inotify.position; queued > 100 {
			t.Fatalf("%d bytes of events are queued", queued)
		}
		wantListings(t, s, 1)
	}
	wantQuiet(dir + "/d0")

	// A large directory overflows the queue, which loses the next change, but only once.
	flood(t, dir+"/flat/d0", queue+100)
	grow(t, dir+"/d1/f0", mib)
	wantMethod(t, agree(t, s, nil), MethodWalk)
	wantQuiet(dir + "/flat/d0")
	grow(t, dir+"/d1/f0", mib)
	wantListings(t, s, 1)
}

func TestRefusedWatchesFallBackToTheWalk(t *testing.T) {
	dir := t.TempDir()
	populate(t, dir, 5, watchWeight/5)
	s := testSampler(t, Config{Dir: dir})
	take(t, s)
	wantListings(t, s, 0)
	s.watches.inotify.share.release()
	s.watches.inotify.share = divide("@"+dir, 8, 40)

	populate(t, dir+"/more", 20, 1)
	grow(t, dir+"/more/d19/f0", mib)
	agree(t, s, nil)
	grow(t, dir+"/d0/f0", mib)
	if wantMethod(t, agree(t, s, nil), MethodWalk); s.watches.inotify != nil {
		t.Fatal("still watching")
	}
}

func TestTasksShareTheInotifyLimits(t *testing.T) {
	const instances, watches = 128, 8192
	prefix := "@" + t.TempDir()
	greedy := divide(prefix, instances, watches)
	must(t, greedy.cover(watches/4))
	if greedy.cover(watches/4+1) == nil {
		t.Error("one task has over a quarter of the watches")
	}
	greedy.release()

	granted := 0
	for range 200 {
		s := divide(prefix, instances, watches)
		defer s.release()
		if s.cover(1) == nil {
			granted++
		}
	}
	if granted != instances/4 {
		t.Errorf("%d of 200 tasks got an instance, want %d", granted, instances/4)
	}
}

func TestSpareWatchesLeaveHalfOfTheShare(t *testing.T) {
	prefix, granted := "@"+t.TempDir(), map[bool]int{}
	for _, spare := range []bool{true, false} {
		for range 50 {
			s := divide(prefix, 128, 8192)
			defer s.release()
			if s.claim(spare) == nil {
				granted[spare]++
			}
		}
	}
	if granted[true] != 16 || granted[false] != 16 {
		t.Errorf("got %v", granted)
	}
}

func TestCrossCheckFindsAWriteThroughAPassingLink(t *testing.T) {
	dir := t.TempDir()
	populate(t, dir, 5, watchWeight/5)
	s := testSampler(t, Config{Dir: dir})
	age(t)
	take(t, s)
	grow(t, dir+"/d1/f0", 1) // uses up the watch
	must(t, os.Link(dir+"/d0/f0", dir+"/d1/link"))
	grow(t, dir+"/d1/link", mib)
	must(t, os.Remove(dir+"/d1/link"))
	take(t, s)
	s.lastWalk.cpu = 0
	got, err := s.sample(context.Background(), scheduled)
	if want := du(t, dir); err != nil || got.UsedBytes != want {
		t.Errorf("got %+v, %v; want %d bytes", got, err, want)
	}
}
