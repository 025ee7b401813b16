package master

// A Fault is what becomes of a call other than SUBSCRIBE.
type Fault int

const (
	// NoFault lets the call through.
	NoFault Fault = iota
	// Lost answers 202 and does nothing, as when a message to an agent is lost.
	Lost
	// CutBefore breaks the framework's connections instead of acting on the call.
	CutBefore
	// CutAfter acts on it, but breaks them before anything is answered.
	CutAfter
	// Rescinded withdraws the framework's offers just before the call arrives.
	Rescinded
	// Hung never answers.
	Hung
)

// NoLeader is the argument of Elect for a cluster without a leading master.
const NoLeader = -1

// Elect makes the i'th master lead. Every subscription ends.
func (c *Cluster) Elect(i int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leader = i
	for _, f := range c.frameworks {
		c.disconnect(f)
	}
}

// Silence keeps the present subscriptions open but sends nothing more on them,
// as a broken network does.
func (c *Cluster) Silence() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.frameworks {
		f.silenced = true
	}
}

// RemoveFrameworks tears every framework down, as an operator may.
func (c *Cluster) RemoveFrameworks() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.frameworks {
		c.remove(f)
	}
}

// EvictTenants frees what every Agent.Tenants holds.
func (c *Cluster) EvictTenants() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, n := range c.nodes {
		n.Tenants = nil
	}
}

// Recovering makes every agent answer 503 to calls, or stop doing so.
func (c *Cluster) Recovering(on bool) {
	for _, n := range c.nodes {
		n.recovering.Store(on)
	}
}

// Starting makes every agent answer 404 to reads, or stop doing so. Mesos opens
// its port before it has routes, and attaches sandboxes only as it recovers them.
func (c *Cluster) Starting(on bool) {
	for _, n := range c.nodes {
		n.starting.Store(on)
	}
}

// TurnedAway counts the reads that Starting has failed.
func (c *Cluster) TurnedAway() (reads int64) {
	for _, n := range c.nodes {
		reads += n.startingReads.Load()
	}
	return reads
}
