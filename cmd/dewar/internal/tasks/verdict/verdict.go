// Package verdict decides how a task ended, from its checkpoint, its samples
// and its terminal update. It opens nothing, so it gives the same answer for a
// sandbox on this machine as for one on a cluster.
//
// The terminal update comes first, since it is what the scheduler was told, and
// an agent that destroys a container leaves nobody in it to record why.
package verdict

import (
	"cmp"
	"strings"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sizing"
	"github.com/dewar/dewar/proto/usage"
)

// Verdict is a task's state, and why it is ending or has ended.
type Verdict struct {
	State checkpoint.TaskState
	// Cause is for a person, and empty if it is unknown. It may have several lines.
	Cause string
	// StopsForDisk is set once the executor has begun to stop the task for its use of disk,
	// even if something else then ends it.
	StopsForDisk bool

	// The rest is zero until State is terminal.
	Ended  time.Time
	Reason checkpoint.Reason
	// ExitCode is as in checkpoint.State.
	ExitCode *int
	// OutOfMemory is set if the Reason is memory.
	OutOfMemory *OutOfMemory
	// Summary is what the task used in all, or nil if it was never measured.
	Summary *usage.Summary
	// PartialSummary is set if the task left no summary, and Summary was made from
	// its samples. It may have used more after the last of them.
	PartialSummary bool
	// Abandoned is set if nobody recorded an end, and nobody is left to: the task's container
	// was destroyed, or the machine restarted. Ended is then the last write.
	Abandoned bool
}

// Ending returns what advice needs of the verdict.
func (v *Verdict) Ending() sizing.Ending {
	return sizing.Ending{Finished: v.State == checkpoint.TaskSuccess, OutOfDisk: v.StopsForDisk || v.Reason == checkpoint.ReasonDisk}
}

// Evidence is what is known of a task.
type Evidence struct {
	// Checkpoint needs only each process's newest run.
	Checkpoint *checkpoint.State
	// Damaged is set if the checkpoint could not be read to its end.
	Damaged bool
	// Update is the terminal update, or nil if there is none or it is unknown.
	Update *mesos.TaskStatus
	// AbandonedAt is the time of the last write, if nobody is left to record an end.
	AbandonedAt time.Time
	// Summary is the one in the usage file, or nil.
	Summary *usage.Summary
	// Samples calls each with the samples, oldest first. It is called only for a
	// task that left no summary, or ran out of memory.
	Samples func(each func(*usage.Sample))
}

// Decide returns the verdict that the evidence supports.
func Decide(e Evidence) Verdict {
	own := fromCheckpoint(e.Checkpoint)
	stopsForDisk := own.Reason == checkpoint.ReasonDisk
	v, fromOutside := own, false
	switch recorded := e.Checkpoint.Current().State; {
	case e.Update != nil && e.Update.GetSource() != mesos.SOURCE_EXECUTOR:
		v, fromOutside = fromUpdate(e.Update), true
	case e.Update != nil:
		// Thermos records KILLED, and no cause, for whatever its executor stops.
		if sent := fromUpdate(e.Update); sent.State != recorded {
			v = sent
		} else {
			v.Cause = cmp.Or(v.Cause, sent.Cause)
		}
	case recorded.Terminal():
	case !e.AbandonedAt.IsZero():
		v, fromOutside = abandoned(e), true
	default:
		return Verdict{State: recorded, Cause: own.Cause, StopsForDisk: stopsForDisk, Summary: e.Summary}
	}

	var history History
	if e.Summary == nil || fromOutside || v.Reason == checkpoint.ReasonMemory {
		e.Samples(history.Add)
	}
	switch {
	case fromOutside:
		v = interrupted(v, own, &history, e)
	case v.Reason == checkpoint.ReasonMemory:
		v.OutOfMemory = history.OutOfMemory(e.Update)
		v.Cause = lines(v.Cause, v.OutOfMemory.describeGrowth())
	}
	if v.Summary = e.Summary; v.Summary == nil && history.samples > 0 {
		v.Summary, v.PartialSummary = history.partialSummary(e, v), true
	}
	v.StopsForDisk = stopsForDisk
	return v
}

func abandoned(e Evidence) Verdict {
	cause := "The task has no runner, and recorded no end: its container was destroyed, or the machine restarted."
	if e.Damaged {
		cause = "The task has no runner, and how it ended is unknown: its checkpoint cannot be read to the end."
	}
	return Verdict{State: checkpoint.TaskLost, Reason: checkpoint.ReasonLost, Cause: cause, Ended: e.AbandonedAt, Abandoned: true}
}

// interrupted completes the verdict on a task that was ended from outside with
// what the task knew. Only the reason "lost" is open to a better one.
func interrupted(v, own Verdict, history *History, e Evidence) Verdict {
	unexplained := v.Reason == checkpoint.ReasonLost && !e.Damaged && (e.Update == nil || v.State == checkpoint.TaskFailed)
	switch {
	case v.Reason == checkpoint.ReasonMemory:
		v.OutOfMemory = history.OutOfMemory(e.Update)
		v.Cause = lines(v.OutOfMemory.describe(), v.Cause)
	case unexplained && e.Summary == nil && history.endsOutOfMemory(e.Checkpoint) != "":
		v.State, v.Reason, v.OutOfMemory = checkpoint.TaskFailed, checkpoint.ReasonMemory, history.OutOfMemory(nil)
		v.Cause = lines(v.OutOfMemory.describe(), "No agent's record says so, but "+history.endsOutOfMemory(e.Checkpoint)+".", Message(e.Update))
	case unexplained && own.State == checkpoint.TaskFailed:
		own.Cause, own.Ended, own.Abandoned = lines(own.Cause, v.Cause), v.Ended, v.Abandoned
		if own.Reason == checkpoint.ReasonMemory {
			own.OutOfMemory = history.OutOfMemory(nil)
			own.Cause = lines(own.Cause, own.OutOfMemory.describeGrowth())
		}
		return own
	}
	if own.Reason == v.Reason {
		v.ExitCode = own.ExitCode
	}
	if own.State.Terminal() {
		v.Cause = lines(v.Cause, strings.TrimSpace("Its own records give the result "+own.State.String()+". "+own.Cause))
	}
	return v
}

// lines joins the texts that are not empty.
func lines(texts ...string) (joined string) {
	for _, text := range texts {
		if joined != "" && text != "" {
			joined += "\n"
		}
		joined += text
	}
	return joined
}
