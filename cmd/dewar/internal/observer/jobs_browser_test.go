package observer

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/testutil/indextest"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

func TestJobPagesInABrowser(t *testing.T) {
	inTabs(t, map[string]func(*tab){
		"pages of jobs": browseManyJobs, "focus": browseJobsThatMove, "a job": browseAJob, "a service": browseARunningJob,
		"history": browseAJobsHistory, "lower bounds": browseAJobsLowerBounds, "text": browseAJobNamedInMarkup,
	})
}

// pollNow spares waiting for a page's next poll.
func (b *tab) pollNow() {
	b.t.Helper()
	b.until(`document.dispatchEvent(new Event("visibilitychange"))`)
}

// clickOn clicks the middle of an element with the mouse, whatever is on top there.
func (b *tab) clickOn(selector string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`(box => (document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2).click(), true))(document.querySelector(%q).getBoundingClientRect())`, selector))
}

func browseJobs(b *tab) {
	b.open("/")
	b.press(`nav a[href="/jobs"]`)
	b.shows("main", "No job has run yet.")

	b.addRuns("ETL", 100, 200)
	b.addRuns("report", 300)
	b.addOutOfMemory("hog", "hog")
	b.add(spec{ID: "web-0", Name: "web"})
	b.open("/jobs?offset=400")
	b.showsOnly("a.job", "ETL|report|hog|web")
	b.showsOnly(`th[aria-sort="descending"]`, "Wasted memory")
	b.until(`/^1\.6 GiB-hours\|67\d MiB-hours\|1[\d.]+ MiB-hours short\|–$/.test(` + text("td.ordered > span") + ")")
	b.shows("td.ordered .sub", "1 GiB → 2 GiB|not measured")
	b.shows(".tiles", "5 runs: 1 active, 1 failed")
	b.shows(".tiles", "Wasted memory2.2 GiB-hours3 jobs measured, 1 needs more")

	b.press("th.ordered button")
	b.showsOnly("a.job", "hog|report|ETL|web")
	b.press("th.lead button")
	b.showsOnly("a.job", "ETL|hog|report|web")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.showsOnly("a.job", "web|report|hog|ETL")
	b.press("th:nth-child(2) button")
	b.showsOnly("td.ordered", "2|1|1|1")
	b.press(`.choices a[href*="since=7d"]`)
	b.showsOnly(".choices [aria-current]", "7 days")
	b.showsOnly("th[aria-sort]", "Runs")

	b.until(`(document.querySelector("#search").focus(), document.activeElement.id === "search")`)
	b.do(chromedp.KeyEvent("etl"))
	b.showsOnly("a.job", "ETL")
	b.shows(".tiles", "Wasted memory1.6 GiB-hours1 job measured")
	b.clickOn("tbody td.waste")
	b.showsOnly("h1", "ETL")
	b.showsOnly(".choices [aria-current]", "7 days")

	b.open("/jobs?q=none")
	b.shows("main", "No job's name holds “none”.")
	b.open("/jobs?since=soon")
	b.shows(".notice.bad", "The jobs cannot be shown")
}

func browseManyJobs(b *tab) {
	for i := range 51 {
		b.addRuns(fmt.Sprintf("job-%02d", i), 300)
	}
	b.open("/jobs?sort=job")
	b.press(".pager button:last-child")
	b.showsOnly("a.job", "job-50")
	b.shows(".tiles", "Wasted memory33.5 GiB-hours51 jobs measured")
}

func browseJobsThatMove(b *tab) {
	b.addRuns("first", 300)
	b.addRuns("second", 600)
	b.open("/jobs")
	b.until(`(document.querySelector('a.job[title="second"]').focus(), document.activeElement.title === "second")`)
	b.addRuns("larger", 100, 100)
	b.pollNow()
	b.showsOnly("a.job", "larger|first|second")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.showsOnly("h1", "second")
}

func browseAJob(b *tab) {
	b.addRuns("etl*", 100, 200)
	b.addOutOfMemory("hog", "etl*")
	b.addRuns("etl-other", 900)
	// A later task of another job has the same id.
	b.add(spec{ID: "hog", Name: "etl-later", Container: "later", Launched: time.Now()})
	b.open("/jobs?job=etl*")
	b.showsOnly(".task-head .tag", "2 finished|1 ran out of memory")
	b.showsOnly("figure.mem_bytes .saving", "needs 1 GiB more")
	b.shows("figure.mem_bytes", "2 GiB advised, 1 GiB reserved")
	b.shows(".job-advice", "--cpus 0.5 --mem 2048 ")
	b.shows("main", "No task of this job is active.")
	b.showsOnly("td.outcome", "ran out of memory|finished|finished")
	b.showsOnly(".mem_bytes .job-scale span", "2 GiB|1 GiB|0")
	// As drawn, in shares of the advice of 2 GiB: two peaks, and the limit that was hit.
	b.until(`[...document.querySelectorAll(".mem_bytes .used")]
		.map(e => Math.round(20 * e.offsetHeight / e.parentNode.offsetHeight) + e.parentNode.className).join() === "1,2,10bad"`)

	b.clickOn(".mem_bytes .job-runs a.bad")
	b.shows(".notice.bad", "Out of memory")
	b.press(`main a[href^="/jobs?job="]`)
	b.press(`.task-head a[href^="/?job="]`)
	b.showsOnly("a.task", "etl*|etl*|etl*")

	b.open("/jobs?job=etl")
	b.shows("main", "No job has this name.")
}

func browseAJobsLowerBounds(b *tab) {
	starved := b.add(spec{ID: "starved", Name: "etl"})
	starved.Sample(indextest.Process(time.Now(), 1, 1000<<20))
	starved.Update(indextest.AgentUpdate(mesos.REASON_CONTAINER_LIMITATION_MEMORY, "Memory limit exceeded"))
	// This one was stopped for a peak that was measured, and so is exact.
	filled, summary := b.add(spec{ID: "filled", Name: "copy"}), indextest.Summary(time.Now(), 1, 100<<20)
	summary.Summary.DiskReservedBytes = new(uint64(5 << 20))
	filled.Sample(summary)
	filled.End(checkpoint.TaskFailed, "Disk limit exceeded.")
	b.refresh()

	b.open("/jobs?job=etl")
	b.shows("figure.mem_bytes figcaption", "highest ≥1000 MiB")
	b.showsOnly(`td[data-title="Peak memory"] b`, "≥1000 MiB")
	b.open("/jobs?job=copy")
	b.until(`document.querySelector(".disk_bytes .job-runs .bad") !== null`)
	b.shows("figure.disk_bytes figcaption", "highest 100 MiB")
	b.showsOnly(`td[data-title="Peak disk"] b`, "100 MiB")
}

func browseARunningJob(b *tab) {
	first := b.add(spec{ID: "web-0", Name: "web"})
	first.Sample(steady(indextest.Process(time.Now(), 1, 400<<20)))
	b.add(spec{ID: "web-1", Name: "web", Launched: time.Now()})
	b.add(spec{ID: "website-0", Name: "website"})
	b.open("/jobs?job=web")
	b.shows(".task-head p", "2 runs, ")
	b.showsOnly(".task-head .tag", "2 active")
	b.showsOnly(".active-tasks .lead .mono", "web-1|web-0")
	b.shows(".active-tasks td[data-title=Memory]", "400 MiB / 1 GiB")

	first.End(checkpoint.TaskKilled, "")
	b.refresh()
	b.pollNow()
	b.showsOnly(".task-head .tag", "1 active|1 killed")
	b.showsOnly(".active-tasks .lead .mono", "web-1")
	b.press(".active-tasks a.task")
	b.showsOnly(".task-head .id", "web-1")
}

func browseAJobsHistory(b *tab) {
	dir := filepath.Join(b.t.TempDir(), "later")
	file := openHistory(b.t, filepath.Join(dir, "db"))
	b.site = newSite(b.t, func(c *Config) { c.History = file })
	b.addRuns("etl", 100, 200)
	b.open("/jobs")
	b.shows(".notice.warn", "Cannot open the history")
	b.press("a.job")
	b.shows(".task-head", "2 finished")
	b.shows(".notice.warn", "Cannot open the history")

	testenv.Must(b.t, os.Mkdir(dir, 0o755))
	b.refresh()
	b.awaitMetric("dewar_observer_history_failing 0")
	testenv.Must(b.t, os.RemoveAll(filepath.Dir(filepath.Dir(b.index.Tasks()[1].Sandbox))))
	testenv.Until(b.t, "a task to go", func() bool { b.refresh(); return len(b.index.Tasks()) == 1 })
	b.pollNow()
	b.showsOnly(".job-run-list .lead .sub", "sandbox removed")
	b.shows(".job-key", "its sandbox has been removed")
	b.until(`document.querySelectorAll(".mem_bytes .job-runs a").length === 1 && document.querySelector(".mem_bytes .job-runs > span").title.includes("has no page")`)
	b.until(`!document.querySelector(".notice")`)
	b.press(".job-run-list a")
	b.showsOnly(".task-head .id", b.index.Tasks()[0].ID)
}

func browseAJobNamedInMarkup(b *tab) {
	markup := `<img src=x onerror="alert(1)">&a=b#` + strings.Repeat("long", 40)
	b.addRuns(markup, 300)
	b.add(spec{ID: strings.Repeat("long", 40), Name: markup})
	b.do(chromedp.EmulateViewport(360, 700))
	const fitsAsText = `!document.querySelector("main img") && document.documentElement.scrollWidth <= innerWidth`
	b.open("/jobs")
	b.showsOnly("a.job", markup)
	b.until(fitsAsText)
	b.press("a.job")
	b.showsOnly("h1", markup)
	b.shows(".job-run-list", "finished")
	b.until(fitsAsText)
	b.until(fmt.Sprintf(`document.querySelector('.task-head a[href^="/?"]').search === "?job=%s"`, url.QueryEscape(markup)))
}
