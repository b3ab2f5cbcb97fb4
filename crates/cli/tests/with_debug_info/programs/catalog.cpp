// Overloads, namespaces, templates and lambdas, over the standard containers.
#include "catalog.h"

KEEP int weigh(int grams) { return total + grams; }
KEEP int weigh(double kilos) { return total * kilos; }

namespace shop {
KEEP int open() { return total + 1; }
namespace {
KEEP int audit(int count) { return total - count; }
}
}

namespace depot {
KEEP int open() { return total + 2; }
}

int main(int count, char **) {
    std::map<std::string, Item> items;
    int sum = restock(items, count + 20);
    std::vector<Item> list;
    for (auto &[name, item] : items)
        list.push_back(item);
    std::sort(list.begin(), list.end());
    auto is_dear = [&](const Item &item) __attribute__((always_inline)) {
        total = item.price;
        return total > count;
    };
    sum += is_dear(list.front()) + is_dear(list.back());
    total = sum; // after the lambda
    sum += largest(std::vector<int>(count, 1)) + largest(std::vector<long>(count, 2));
    sum += list[0] * count + (list[1] + count);
    return sum + weigh(count) + weigh(count * 0.5) + shop::open() + shop::audit(count) + depot::open();
}
