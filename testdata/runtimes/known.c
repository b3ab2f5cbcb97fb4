/* Writes a capture of known content through Sysprof's own library. It has no embedded symbols:
 * its stacks are this program's own, and so their names have to come from the binaries. */

#include <execinfo.h>
#include <inttypes.h>
#include <stdio.h>
#include <sysprof-capture.h>

#define CALLED static __attribute__((noipa))
#define MS 1000000

enum { PARENT = 100, HELPER = 101, CHILD = 200 };

static SysprofCaptureWriter *writer;
static int64_t now;

/* A sample if `bytes` is 0. Each takes a millisecond. */
CALLED void note(int pid, int tid, int64_t bytes) {
    void *frames[64];
    int count = backtrace(frames, 64) - 1;
    const SysprofCaptureAddress *callers = (const SysprofCaptureAddress *)frames + 1;
    if (bytes == 0)
        sysprof_capture_writer_add_sample(writer, now, 0, pid, tid, callers, count);
    else
        sysprof_capture_writer_add_allocation_copy(writer, now, 0, pid, tid, now, bytes, callers, count);
    now += MS;
}

CALLED void leaf(int pid, int tid, int samples) {
    while (samples-- > 0)
        note(pid, tid, 0);
}

CALLED void dive(int depth) {
    if (depth == 0)
        leaf(PARENT, HELPER, 5);
    else
        dive(depth - 1);
}

CALLED void grab(int64_t bytes) {
    note(PARENT, PARENT, bytes);
}

static void add_maps(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512], access[5], path[400];
    uint64_t start, end, offset;
    while (fgets(line, sizeof line, maps))
        if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %*s %399s", &start, &end, access, &offset, path) == 5
            && access[2] == 'x')
            sysprof_capture_writer_add_map(writer, now, -1, PARENT, start, end, offset, 0, path);
    fclose(maps);
}

int main(void) {
    writer = sysprof_capture_writer_new("known.syscap", 0);
    now = SYSPROF_CAPTURE_CURRENT_TIME;
    sysprof_capture_writer_add_process(writer, now, -1, PARENT, "known");
    add_maps();

    leaf(PARENT, PARENT, 10);
    dive(3);
    sysprof_capture_writer_add_fork(writer, now, -1, PARENT, CHILD);
    leaf(CHILD, CHILD, 2);
    sysprof_capture_writer_add_process(writer, now, -1, CHILD, "child");
    leaf(CHILD, CHILD, 3);

    SysprofCaptureAddress script[2];
    script[0] = sysprof_capture_writer_add_jitmap(writer, "inner.js");
    script[1] = sysprof_capture_writer_add_jitmap(writer, "outer.js");
    sysprof_capture_writer_add_sample(writer, now, 0, PARENT, PARENT, script, 2);

    grab(1000);
    sysprof_capture_writer_add_allocation_copy(writer, now, 0, PARENT, PARENT, now - MS, 0, NULL, 0);
    grab(24);

    for (int frame = 1; frame <= 3; frame++)
        sysprof_capture_writer_add_mark(writer, now + frame * 10 * MS, -1, PARENT, frame * MS, "Scene", "frame", "");

    SysprofCaptureCounter queue = {"Scene", "Queue", "Items waiting", 0, SYSPROF_CAPTURE_COUNTER_INT64, {.v64 = 1}};
    unsigned id = queue.id = sysprof_capture_writer_request_counter(writer, 1);
    sysprof_capture_writer_define_counters(writer, now, -1, -1, &queue, 1);
    sysprof_capture_writer_set_counters(writer, now + MS, -1, -1, &id, &(SysprofCaptureCounterValue){.v64 = -42}, 1);

    sysprof_capture_writer_flush(writer);
    sysprof_capture_writer_unref(writer);
}
