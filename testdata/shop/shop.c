/* A made-up web shop, for the manual's examples. -DNEW builds a release that escapes its pages
 * twice, and -DVERBOSE one that logs every request. */

#define CALLED static __attribute__((noipa))

static volatile unsigned state;

static inline __attribute__((always_inline)) void work(unsigned steps) {
    unsigned value = state;
    for (unsigned i = 0; i < steps * 1000; i++)
        value = (value ^ i) * 16777619;
    state = value;
}

CALLED void parse_request(void) { work(20); }
CALLED void find_products(void) { work(45); }
CALLED void escape_html(void) { work(10); }
CALLED void log_request(void) { work(15); }

CALLED void render_page(void) {
    work(25);
    escape_html();
#ifdef NEW
    escape_html();
#endif
}

int main(void) {
    for (int request = 0; request < 2000; request++) {
        parse_request();
        find_products();
        render_page();
#ifdef VERBOSE
        log_request();
#endif
    }
    return 0;
}
