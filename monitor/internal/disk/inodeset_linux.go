package disk

const (
	// maxRuns holds the exact part of an inodeSet to 0.6 MB.
	maxRuns = 28_000
	// filterBits holds the rest to 1 MiB, as 2^17 words.
	filterBits = 17
)

// inodeSet remembers any number of inodes in bounded memory. Files that are made
// together have close numbers, so it keeps a word for each run of 64. When that is
// full it goes on with a Bloom filter, which never forgets an inode but may claim one
// that it was not given. So a pass may count too little, but nothing twice.
type inodeSet struct {
	runs   map[uint64]uint64
	filter []uint64
}

// spread mixes the bits of a number. It is the last step of SplitMix64.
func spread(n uint64) uint64 {
	n = (n ^ n>>30) * 0xbf58476d1ce4e5b9
	n = (n ^ n>>27) * 0x94d049bb133111eb
	return n ^ n>>31
}

func (id fileID) inRuns() (run, bit uint64) { return spread(id.dev) + id.ino/64, 1 << (id.ino % 64) }

func (id fileID) inFilter() (word, bits uint64) {
	hash := spread(spread(id.dev) + id.ino)
	for i := range 4 {
		bits |= 1 << (hash >> (6 * i) % 64)
	}
	return hash >> (64 - filterBits), bits
}

// has says whether the set has an inode, and whether that answer is certain.
func (s *inodeSet) has(id fileID) (found, certain bool) {
	run, bit := id.inRuns()
	members, exact := s.runs[run]
	if exact || s.filter == nil {
		return members&bit != 0, true
	}
	word, bits := id.inFilter()
	found = s.filter[word]&bits == bits
	return found, !found
}

func (s *inodeSet) add(id fileID) {
	if s.runs == nil {
		s.runs = map[uint64]uint64{}
	}
	run, bit := id.inRuns()
	if len(s.runs) < maxRuns || s.runs[run] != 0 {
		s.runs[run] |= bit
		return
	}
	if s.filter == nil {
		s.filter = make([]uint64, 1<<filterBits)
	}
	word, bits := id.inFilter()
	s.filter[word] |= bits
}
