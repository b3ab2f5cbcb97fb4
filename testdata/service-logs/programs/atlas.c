// Usage: atlas overflow|freed|leak|race|undefined|wait|calls|spin
#define _GNU_SOURCE
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void note(const char *line) {
    FILE *notes = fopen(getenv("NOTES"), "a");
    fprintf(notes, "%s\n", line);
    fclose(notes);
}

volatile long drawn;

char *make_tile(void) { return malloc(256); }
void drop_tile(char *pixels) { free(pixels); }
void decode_tile(char *pixels, int at) { pixels[at] = 1; }
void draw_tile(void) { decode_tile(make_tile(), 256); }
int read_tile(char *pixels) { return pixels[0]; }

void load_tile(void) {
    char *pixels = make_tile();
    drop_tile(pixels);
    read_tile(pixels);
}

void store_tile(void) { for (int i = 0; i < 4; i++) make_tile(); }
int scale_tile(int size) { return size + INT_MAX; }
int shift_tile(int zoom) { return 1 << zoom; }
void zoom_tile(void) { scale_tile(256), shift_tile(40); }
void count_tile(void) { drawn++; }
void *paint_tile(void *unused) { count_tile(), usleep(50000); return unused; }

void await_tile(const char *layer_of_the_map, const char *reason_for_waiting, long column, long row) { pause(); }
void *queue_tile(void *unused) { await_tile("roads (main)", "in no hurry at all", 1000001, 2000002); return unused; }
void ready(void) {}
void hold_tile(int seconds_to_hold_it_for, const char *who_asked_for_it) { usleep(200000), ready(); }

void copy_tile(int bytes) { drawn += bytes; }
void pack_tile(void) { copy_tile(100); }
void send_tile(void) { copy_tile(7); }
void shade_tile(void) { for (long i = 0; i < 1000000000; i++) drawn++; }

// A tracer needs time to attach, and the process has to live until its stacks are named.
static void await_file(const char *name) { while (access(name, F_OK)) usleep(20000); }

void serve_tiles(const char *mode) {
    pthread_t threads[2];
    if (!strcmp(mode, "overflow")) {
        note("error\theap-buffer-overflow\t\tserve_tiles;draw_tile;decode_tile\t0\t0");
        draw_tile();
    } else if (!strcmp(mode, "freed")) {
        note("error\theap-use-after-free\t\tserve_tiles;load_tile;read_tile\t0\t0");
        load_tile();
    } else if (!strcmp(mode, "leak")) {
        note("error\t\t\tserve_tiles;store_tile;make_tile\t0\t0");
        store_tile();
    } else if (!strcmp(mode, "undefined")) {
        note("error\t\t\tserve_tiles;zoom_tile;scale_tile\t0\t0");
        note("error\t\t\tserve_tiles;zoom_tile;shift_tile\t0\t0");
        zoom_tile();
    } else if (!strcmp(mode, "race")) {
        note("error\t\t\tpaint_tile;count_tile\t0\t0");
        for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, paint_tile, NULL);
        for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    } else if (!strcmp(mode, "wait")) {
        pthread_create(threads, NULL, queue_tile, NULL);
        pthread_setname_np(threads[0], "queue 1");
        note("thread\t\t\tqueue_tile;await_tile");
        note("thread\t\t\tserve_tiles;hold_tile");
        hold_tile(600, "the main thread of the server");
    } else {
        await_file("attached");
        if (!strcmp(mode, "calls")) {
            for (int i = 0; i < 5; i++) pack_tile();
            for (int i = 0; i < 3; i++) send_tile();
            note("stack\tserve_tiles;pack_tile;copy_tile\t5");
            note("stack\tserve_tiles;send_tile;copy_tile\t3");
        } else {
            shade_tile();
            note("stack\tserve_tiles;shade_tile\t");
        }
        note("ready");
        pause();
    }
}

int main(int argc, char **argv) {
    fprintf(stderr, "asked for %s, no ERROR so far\n", argv[argc - 1]);
    serve_tiles(argv[argc - 1]);
}
