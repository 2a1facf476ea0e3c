package web

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/acarl005/stripansi"

	"github.com/sluice/sluice/bus"
	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/listener/internal/history"
)

type jobPage struct {
	Now time.Time `json:"now"`
	// Status is as in the bucket, but without rows or a terminal's escape sequences.
	Status  bus.Status       `json:"status"`
	Tasks   progress         `json:"tasks"`
	History history.Overview `json:"history"`
}

func (s *server) job(r *http.Request, status bus.Status) (jobPage, error) {
	status.Rows, status.Error = nil, stripansi.Strip(status.Error)
	page := jobPage{Now: time.Now().UTC(), Status: status, Tasks: summarise(&status).Tasks}
	s.history.Read(r.Context(), status.JobStatus, 0, func(j *history.Job) { page.History = j.Overview() })
	return page, nil
}

type stagePage struct {
	Now     time.Time          `json:"now"`
	Job     *jobLine           `json:"job"`
	Stage   dag.StageStatus    `json:"stage"`
	History history.Coverage   `json:"history"`
	Runs    []history.StageRun `json:"runs"`
	Summary history.Summary    `json:"summary"`
	// Total counts the attempts that match, of which Tasks is a page.
	Total int            `json:"total"`
	Tasks []history.Task `json:"tasks"`
}

func (s *server) stage(r *http.Request, status bus.Status) (page stagePage, err error) {
	name := r.PathValue("stage")
	i := slices.IndexFunc(status.Stages, func(s dag.StageStatus) bool { return strconv.Itoa(s.ID) == name })
	if i < 0 {
		return page, refusal{fmt.Errorf("job %d has no stage %.40q", status.ID, name), http.StatusNotFound}
	}
	page = stagePage{Now: time.Now().UTC(), Job: summarise(&status), Stage: status.Stages[i]}
	query, n := history.TaskQuery{Stage: page.Stage.ID, Outcome: r.FormValue("outcome")}, numbers{request: r}
	if query.Offset, query.Limit = n.page(); n.err != nil {
		return page, n.err
	}
	if query.Order, err = history.ParseOrder(cmp.Or(r.FormValue("sort"), "partition")); err != nil {
		return page, badRequest(err)
	}
	s.history.Read(r.Context(), status.JobStatus, query.Stage, func(j *history.Job) {
		page.History, page.Runs, page.Summary = j.Coverage(), j.Runs(query.Stage), j.Summary(query.Stage)
		page.Tasks, page.Total = j.Tasks(query)
	})
	return page, nil
}

func (s *server) timeline(r *http.Request, status bus.Status) (t history.Timeline, err error) {
	const longest = math.MaxInt / 4
	n := numbers{request: r}
	stage, from, to := n.get("stage", 0, 1, math.MaxInt32), n.get("from_ns", 0, -longest, longest), n.get("to_ns", 0, -longest, longest)
	if n.err != nil {
		return t, n.err
	}
	s.history.Read(r.Context(), status.JobStatus, stage, func(j *history.Job) { t = j.Timeline(stage, time.Duration(from), time.Duration(to)) })
	return t, nil
}
