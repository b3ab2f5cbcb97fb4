// Both units instantiate these, so the linker discards one copy of each.
#include <algorithm>
#include <map>
#include <string>
#include <vector>

#define KEEP __attribute__((noinline))

extern volatile int total;

struct Item {
    std::string name;
    int price;
    bool operator<(const Item &other) const { return price < other.price; }
    KEEP int operator*(int count) const { return price * count + total; }
    KEEP int operator+(int fee) const { return price + fee + total; }
};

inline __attribute__((always_inline)) int taxed(int price) {
    total = price;
    return total * 6 / 5;
}

template <class T> KEEP T largest(const std::vector<T> &values) {
    return taxed(*std::max_element(values.begin(), values.end()));
}

int restock(std::map<std::string, Item> &items, int count);
