package cluster

import (
	"cmp"
	"path"
	"slices"
	"sync/atomic"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/cmd/dewar/internal/tasks"
	"github.com/dewar/dewar/proto/usage"
)

// latestRun is an agent's name for an executor's newest container.
const latestRun = "latest"

// A container is one run of an executor, with its sandbox and its tasks.
type container struct {
	agent    *agent
	executor executorKey
	// focusedAt is when it was last on a screen, in Unix nanoseconds.
	focusedAt atomic.Int64
	// rows are its tasks as viewers get them.
	rows atomic.Pointer[[]*tasks.Task]

	// The rest belongs to the agent's goroutine.

	id    string // empty until a task has sent an update
	tasks []*task
	// noticed stands in for the launch time, until there is an update.
	noticed time.Time
	// superseded is set once the executor has a newer container on the agent.
	superseded bool
	// removed is when it ended, if it did though some task has no terminal update.
	removed time.Time
	// lostAt is when lose ended it. It is then shown for a while, though no list may have it.
	lostAt time.Time

	// tracker is nil until the records are found, and again once they are final.
	tracker *tracker
	// recorded is the task as its records had it at readAt, or nil.
	recorded *tasks.Task
	readAt   time.Time
	// final is set if there will be no more to read, and foreign too if there were never any records.
	final, foreign bool
	// news is set if Mesos has said something since the last read.
	news bool
	// nextRead is its next turn. Until retryAt it is not read even out of turn.
	nextRead, retryAt time.Time
	readErr           error
	// misses counts the reads in a row that found no sandbox.
	misses     int
	statistics *usage.Sample

	// shown is what the rows say of the agent, and changed is set if the rest of them is out of date.
	shown   agentFacts
	changed bool
}

// A task is the best listing of it so far, and which lists have it.
type task struct {
	*tasks.Listing
	inMaster, inAgent bool
	// fromAgent is set if the listing is the agent's.
	fromAgent bool
	// missing is set if its agent has been out of reach, and the master has not listed it on one in reach since.
	missing bool
}

// isOutdatedBy compares lists that are of different moments.
func (t *task) isOutdatedBy(l *tasks.Listing, fromAgent bool) bool {
	if l.Container == "" && t.Container != "" {
		return false
	}
	// Only the list that gave an end can take it back. But the agent's account of an end
	// comes first, as on its own machine.
	if t.Update != nil && fromAgent != t.fromAgent {
		return fromAgent && l.Update != nil
	}
	sameHealth := t.Health == l.Health || t.Health != nil && l.Health != nil && *t.Health == *l.Health
	return t.State != l.State || (t.Update == nil) != (l.Update == nil) || !t.Launched.Equal(l.Launched) || !sameHealth
}

func (c *container) task(id string) *task {
	if i := slices.IndexFunc(c.tasks, func(t *task) bool { return t.ID == id }); i >= 0 {
		return c.tasks[i]
	}
	return nil
}

// holds reports whether a listing of one of the executor's tasks is of this container.
func (c *container) holds(l *tasks.Listing) bool {
	if c.id != "" || l.Container != "" {
		return c.id == l.Container
	}
	return c.task(l.ID) != nil && c.active() == (l.Update == nil)
}

// put applies a listing of one of the container's tasks.
func (c *container) put(l *tasks.Listing, fromAgent bool) *task {
	t := c.task(l.ID)
	switch {
	case t == nil:
		t = new(task)
		c.tasks = append(c.tasks, t)
		// It may be a member of a group, of which only a part had been listed.
		c.final, c.foreign = false, false
	case !t.isOutdatedBy(l, fromAgent):
		return t
	case !c.foreign:
		c.final = false
	}
	t.Listing, t.fromAgent = l, fromAgent
	c.id, c.news, c.changed = cmp.Or(c.id, l.Container), true, true
	if l.Update == nil {
		c.removed = time.Time{}
	}
	if l.HasNoRecords() {
		c.final, c.foreign = true, true
	}
	return t
}

// remove ends a container for which no update will come. The time may be zero.
func (c *container) remove(at time.Time) {
	if c.active() {
		c.removed, c.news, c.changed = cmp.Or(at, c.launched()), true, true
	}
}

// lose ends its running tasks as lost, in place of a master that will not.
func (c *container) lose(at time.Time, cause string) {
	if !c.active() {
		return
	}
	update := &mesos.TaskStatus{
		State: mesos.TASK_LOST.Enum(), Source: mesos.SOURCE_MASTER.Enum(), Message: &cause, Timestamp: new(float64(at.UnixMicro()) / 1e6),
	}
	for _, t := range c.tasks {
		if t.Update == nil {
			ended := *t.Listing
			ended.State, ended.Update = update.GetState(), update
			c.put(&ended, false)
		}
	}
	c.lostAt = time.Now()
}

// active reports whether Mesos has a task running in it.
func (c *container) active() bool {
	return c.removed.IsZero() && slices.ContainsFunc(c.tasks, func(t *task) bool { return t.Update == nil })
}

// isOrphan reports whether it is active by the agent's word alone.
func (c *container) isOrphan() bool {
	return c.active() && !slices.ContainsFunc(c.tasks, func(t *task) bool { return t.inMaster })
}

// started reports whether an executor that keeps records would have begun them.
func (c *container) started() bool {
	return !c.removed.IsZero() || slices.ContainsFunc(c.tasks, func(t *task) bool {
		return t.State != mesos.TASK_STAGING && t.State != mesos.TASK_STARTING
	})
}

// firstTask is the one that was launched first.
func (c *container) firstTask() *task {
	return slices.MinFunc(c.tasks, func(a, b *task) int {
		return cmp.Or(a.Launched, c.noticed).Compare(cmp.Or(b.Launched, c.noticed))
	})
}

func (c *container) launched() time.Time { return cmp.Or(c.firstTask().Launched, c.noticed) }

func (c *container) listings() []*tasks.Listing {
	listings := make([]*tasks.Listing, len(c.tasks))
	for i, t := range c.tasks {
		listings[i] = t.Listing
	}
	return listings
}

// sandbox returns the directory's path on the agent, as far as that is known.
func (c *container) sandbox() string {
	dir := c.runDir(cmp.Or(c.id, latestRun))
	if c.agent.workDir == "" {
		return dir
	}
	return path.Join(c.agent.workDir, "slaves", c.agent.id, dir)
}

func (c *container) runDir(run string) string {
	return "/frameworks/" + c.executor.framework + "/executors/" + c.executor.id + "/runs/" + run
}

// dir returns the sandbox's path in the files API, or "" if it has none that we know.
// Without its work directory an agent shows only each executor's newest container.
func (c *container) dir() string {
	switch {
	case c.agent.workDir != "" && c.id != "":
		return c.sandbox()
	case c.superseded:
		return ""
	}
	return c.runDir(latestRun)
}
