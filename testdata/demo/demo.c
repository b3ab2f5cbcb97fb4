/* Counts and ranks the words of a made-up text. It needs no C library, so that the binary is
 * small and every frame of its profile is in this file. */

#define INLINE static inline __attribute__((always_inline))
#define CALLED static __attribute__((noipa))

#ifndef ROUNDS
#define ROUNDS 40
#endif
enum { TEXT_SIZE = 1 << 19, SLOTS = 1 << 16 };

struct word { const char *text; unsigned length, count; };

static char text[TEXT_SIZE];
static struct word table[SLOTS], ranking[SLOTS], scratch[SLOTS];
static unsigned long seed = 1;

INLINE unsigned next_random(void) {
    seed = seed * 6364136223846793005 + 1442695040888963407;
    return seed >> 33;
}

INLINE char pick_letter(void) {
    return "etaoinshr"[next_random() % 9];
}

CALLED char *write_word(char *at) {
    for (unsigned length = 2 + next_random() % 4; length > 0; length--)
        *at++ = pick_letter();
    *at = ' ';
    return at + 1;
}

CALLED void generate_text(void) {
    char *at = text;
    while (at < text + TEXT_SIZE - 8)
        at = write_word(at);
    *at = 0;
}

INLINE unsigned mix(unsigned hash, char letter) {
    return (hash ^ letter) * 16777619;
}

INLINE unsigned hash_word(struct word word) {
    unsigned hash = 2166136261;
    for (unsigned i = 0; i < word.length; i++)
        hash = mix(hash, word.text[i]);
    return hash;
}

CALLED int compare_text(const struct word *a, const struct word *b) {
    for (unsigned i = 0; i < a->length && i < b->length; i++)
        if (a->text[i] != b->text[i])
            return a->text[i] - b->text[i];
    return a->length - b->length;
}

INLINE struct word *find_slot(struct word word) {
    unsigned slot = hash_word(word) % SLOTS;
    while (table[slot].count && compare_text(&table[slot], &word))
        slot = (slot + 1) % SLOTS;
    return &table[slot];
}

CALLED void insert_word(struct word word) {
    struct word *slot = find_slot(word);
    word.count = slot->count + 1;
    *slot = word;
}

INLINE struct word next_word(const char *at) {
    struct word word = {at, 0, 0};
    while (at[word.length] != ' ')
        word.length++;
    return word;
}

CALLED void count_words(void) {
    for (const char *at = text; *at;) {
        struct word word = next_word(at);
        insert_word(word);
        at += word.length + 1;
    }
}

INLINE int ranks_before(const struct word *a, const struct word *b) {
    return a->count != b->count ? a->count > b->count : compare_text(a, b) < 0;
}

CALLED void merge(struct word *words, unsigned middle, unsigned end) {
    for (unsigned left = 0, right = middle, i = 0; i < end; i++) {
        int from_left = right == end || (left < middle && ranks_before(&words[left], &words[right]));
        scratch[i] = words[from_left ? left++ : right++];
    }
    for (unsigned i = 0; i < end; i++)
        words[i] = scratch[i];
}

/* Merges runs of doubling length. */
CALLED void merge_sort(struct word *words, unsigned count, unsigned run) {
    for (unsigned start = 0; start + run < count; start += 2 * run)
        merge(words + start, run, count - start < 2 * run ? count - start : 2 * run);
    if (2 * run < count)
        merge_sort(words, count, 2 * run);
}

INLINE unsigned drain_table(void) {
    unsigned count = 0;
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        if (table[slot].count)
            ranking[count++] = table[slot];
        table[slot].count = 0;
    }
    return count;
}

CALLED void rank_words(void) {
    merge_sort(ranking, drain_table(), 1);
}

CALLED void analyse(void) {
    count_words();
    rank_words();
}

int main(void) {
    for (int round = 0; round < ROUNDS; round++) {
        generate_text();
        analyse();
    }
    return 0;
}

__asm__(".text\n.globl _start\n.type _start, @function\n_start:\n"
        ".cfi_startproc\n.cfi_undefined rip\n"
        "call main\nmov %eax, %edi\nmov $60, %eax\nsyscall\n"
        ".cfi_endproc\n.size _start, . - _start\n");
