// Usage: atlas recover|panic|wrapped|zap|zap-console|race|wait|ancestors
package main

import (
	"fmt"
	"log"
	"os"
	"runtime/debug"
	"runtime/pprof"
	"sync"
	"time"

	"github.com/pkg/errors"
	"go.uber.org/zap"
)

func note(format string, fields ...interface{}) {
	notes, _ := os.OpenFile(os.Getenv("NOTES"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	fmt.Fprintf(notes, format+"\n", fields...)
	notes.Close()
}

func noteError(path string, before time.Time) {
	time.Sleep(100 * time.Millisecond)
	note("error\t\t\t%s\t%d\t%d", path, before.UnixMilli(), time.Now().UnixMilli())
}

type Canvas struct{ levels []int }

func (c *Canvas) decodeTile(zoom int) int { return c.levels[zoom] }
func (c *Canvas) drawTile(zoom int) int   { return c.decodeTile(zoom) }
func writeTile(cache map[string]int)      { cache["night"] = 1 }
func storeTile()                          { writeTile(nil) }
func readTile() error                     { return errors.New("night.style is missing") }
func loadTile() error                     { return errors.Wrap(readTile(), "no style") }
func checkTile(logger *zap.Logger)        { logger.Error("zoom is too deep", zap.Int("zoom", 23)) }

func reportTile() {
	if problem := recover(); problem != nil {
		log.Printf("panic recovered: %v\n%s", problem, debug.Stack())
	}
}

func guardTile(request int) {
	defer reportTile()
	if request == 0 {
		new(Canvas).drawTile(23)
	}
	storeTile()
}

func serveTiles(mode string) {
	logger, _ := zap.NewProduction()
	if mode == "zap-console" {
		logger, _ = zap.NewDevelopment()
	}
	for _, request := range []int{0, 1, 0, 0, 1} {
		if mode == "zap" || mode == "zap-console" {
			logger.Info("asked for a layer", zap.Int("layer", request))
		} else {
			log.Printf("asked for layer %d, no panic so far", request)
		}
		time.Sleep(20 * time.Millisecond)
		before := time.Now()
		switch {
		case mode == "panic":
			noteError("serveTiles;drawTile;decodeTile", before)
			new(Canvas).drawTile(23)
		case mode == "recover":
			guardTile(request)
			noteError("serveTiles;guardTile;"+[]string{"drawTile;decodeTile", "storeTile;writeTile"}[request], before)
		case mode == "wrapped":
			log.Printf("layer %d was not sent: %+v", request, loadTile())
			noteError("serveTiles;loadTile;readTile", before)
		case request == 0:
			checkTile(logger)
			noteError("serveTiles;checkTile", before)
		default:
			logger.Error("the layer was not sent", zap.Error(loadTile()))
			noteError("serveTiles;loadTile;readTile", before)
		}
	}
}

var drawn int

func countTile() { drawn++ }

func paintTile(group *sync.WaitGroup) {
	countTile()
	time.Sleep(50 * time.Millisecond)
	group.Done()
}

func raceTiles() {
	var group sync.WaitGroup
	group.Add(2)
	go paintTile(&group)
	go paintTile(&group)
	group.Wait()
	noteError("paintTile;countTile", time.Now())
}

func awaitTile(queue chan int) { <-queue }
func queueTile()               { awaitTile(make(chan int)) }
func holdTile()                { time.Sleep(time.Hour) }
func spawnTile()               { go holdTile() }

func startTiles() {
	go queueTile()
	go queueTile()
	go spawnTile()
	note("thread\t\tchan receive\tqueueTile;awaitTile")
	note("thread\t\tchan receive\tqueueTile;awaitTile")
	note("thread\t\tsleep\tholdTile")
	time.Sleep(200 * time.Millisecond)
}

func main() {
	switch mode := os.Args[1]; mode {
	case "race":
		raceTiles()
	case "ancestors":
		startTiles()
		pprof.Lookup("goroutine").WriteTo(os.Stdout, 2)
	case "wait":
		serveTiles("recover")
		startTiles()
		note("ready")
		time.Sleep(time.Hour)
	default:
		serveTiles(mode)
	}
}
